#include "format/meta_fields.hpp"

#include "format/structure_text.hpp"

namespace cudaipc {
namespace {

// A value as an error shows it, in Python's words.
std::string describe(const MetaValue& value) {
  constexpr size_t kShownLetters = 30;
  switch (value.type) {
    case MetaType::Null:
      return "None";
    case MetaType::Boolean:
      return value.integer != 0 ? "True" : "False";
    case MetaType::Int:
    case MetaType::Int64:
      return std::to_string(value.integer);
    case MetaType::UInt:
    case MetaType::UInt64:
      return std::to_string(value.unsigned_integer);
    case MetaType::Float:
    case MetaType::Double:
      return real_text(value.real);
    case MetaType::Fraction:
      return "Fraction(" + std::to_string(value.fraction.numerator) + ", " +
             std::to_string(value.fraction.denominator) + ")";
    case MetaType::String:
      return quoted_name(std::string(value.text().substr(0, kShownLetters)) +
                         (value.count > kShownLetters ? "..." : ""));
    case MetaType::Buffer:
      return std::to_string(value.count) + (value.count == 1 ? " byte" : " bytes");
    case MetaType::Structure:
      return "a dict";
    default:
      return "this list of " + std::to_string(value.count);
  }
}

void add_to_list(std::string& list, std::string_view item) {
  list.append(list.empty() ? "" : ", ").append(item);
}

}  // namespace

uint64_t MetaFields::unsigned_integer(const char* key, uint64_t most) const {
  require_integer_type(key);
  const MetaValue& value = get(key);
  if ((value.type != MetaType::UInt64 && value.integer < 0) || value.unsigned_integer > most) {
    must_be(key, "from 0 to " + std::to_string(most));
  }
  return value.unsigned_integer;
}

const MetaValue* MetaFields::optional_text(const char* key) const {
  const MetaValue* value = find(key);
  if (value == nullptr || value->type == MetaType::Null) return nullptr;
  if (value->type == MetaType::String) return value;
  if (publishing()) must_be(key, "text");
  return nullptr;
}

std::span<const std::byte> MetaFields::bytes(const char* key) const {
  const MetaValue& value = get(key);
  if (value.type != MetaType::Buffer || value.count == 0) {
    must_be(key, "a bytes object of 1 byte or more");
  }
  return value.bytes();
}

void MetaFields::refuse(const char* key, std::string_view problem) const {
  refuse_meta({&path_, key}, problem);
}

void MetaFields::must_be(const char* key, std::string_view wanted, std::string_view remedy) const {
  refuse(key,
         "must be " + std::string(wanted) + ", not " + describe(get(key)) + std::string(remedy));
}

void MetaFields::refuse_other_keys(Keys required, Keys optional, const char* home) const {
  for (const MetaValue& field : structure_.items()) {
    const auto is_its_key = [&](const char* key) { return same_name(key, field.key); };
    if (std::ranges::any_of(required, is_its_key) || std::ranges::any_of(optional, is_its_key)) {
      continue;
    }
    std::string known;
    for (const Keys& keys : {required, optional}) {
      for (const char* key : keys) add_to_list(known, key);
    }
    refuse(field.key, "this meta has only " + known + ": put the rest in " + home);
  }
  std::string missing;
  for (const char* key : required) {
    if (find(key) == nullptr) add_to_list(missing, quoted_name(key));
  }
  if (!missing.empty()) refuse_meta(path_, "fields are missing: add " + missing);
}

void MetaFields::require_integer_type(const char* key) const {
  const MetaValue& value = get(key);
  if (!value.is_integer()) must_be(key, "an integer", value.is_real() ? ": use round()" : "");
}

void MetaFields::refuse_integer(const char* key, int64_t least, int64_t most,
                                const char* reason) const {
  require_integer_type(key);
  must_be(key, "from " + std::to_string(least) + " to " + std::to_string(most) + reason);
}

}  // namespace cudaipc
