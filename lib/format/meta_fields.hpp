#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/export.hpp"
#include "format/meta_rules.hpp"
#include "format/meta_value.hpp"

namespace cudaipc {

// Takes typed fields out of a structure that check_structure() has passed, and throws
// Errc::InvalidArgument for one that is missing or wrong. It lives within one call.
class CUDAIPC_EXPORT MetaFields {
 public:
  using Keys = std::initializer_list<const char*>;

  MetaFields(const MetaValue& structure, MetaRole role, const MetaPath& path)
      : structure_(structure), role_(role), path_(path) {}

  [[nodiscard]] const char* name() const { return structure_.name; }
  [[nodiscard]] const MetaPath& path() const { return path_; }
  [[nodiscard]] MetaRole role() const { return role_; }
  [[nodiscard]] bool publishing() const { return role_ == MetaRole::Publisher; }

  // Refuses a publisher's fields that are not listed, since a source would drop them unseen. `home`
  // is where the caller's own fields can go.
  void expect(Keys required, Keys optional = {}, const char* home = "a custom meta") const {
    if (publishing()) refuse_other_keys(required, optional, home);
  }

  [[nodiscard]] const MetaValue* find(const char* key) const { return structure_.field(key); }
  [[nodiscard]] const MetaValue& get(const char* key) const {
    const MetaValue* value = find(key);
    if (value == nullptr) refuse(key, "this field is missing: add it");
    return *value;
  }

  // Of any integer type, since Python does not tell an int from a guint.
  int64_t integer(const char* key, int64_t least, int64_t most, const char* reason = "") const {
    const MetaValue& value = get(key);
    if (!is_within(value, least, most)) refuse_integer(key, least, most, reason);
    return value.integer;
  }

  // A source takes a wrong one for a missing one.
  [[nodiscard]] std::optional<int64_t> optional_integer(const char* key, int64_t least,
                                                        int64_t most) const {
    const MetaValue* value = find(key);
    if (value != nullptr && is_within(*value, least, most)) return value->integer;
    if (value != nullptr && publishing()) refuse_integer(key, least, most, "");
    return std::nullopt;
  }

  uint64_t unsigned_integer(const char* key, uint64_t most) const;
  // Null for a field that is missing or Null. A source takes a wrong one for a missing one.
  [[nodiscard]] const MetaValue* optional_text(const char* key) const;
  // Of one byte or more.
  std::span<const std::byte> bytes(const char* key) const;

  [[noreturn]] void refuse(const char* key, std::string_view problem) const;
  // For a field that the structure has.
  [[noreturn]] void must_be(const char* key, std::string_view wanted,
                            std::string_view remedy = "") const;

 private:
  static bool is_within(const MetaValue& value, int64_t least, int64_t most) {
    return value.is_integer() && value.integer >= least && value.integer <= most &&
           (value.type != MetaType::UInt64 || value.integer >= 0);
  }

  void refuse_other_keys(Keys required, Keys optional, const char* home) const;
  void require_integer_type(const char* key) const;
  [[noreturn]] void refuse_integer(const char* key, int64_t least, int64_t most,
                                   const char* reason) const;

  const MetaValue& structure_;
  MetaRole role_;
  const MetaPath& path_;
};

}  // namespace cudaipc
