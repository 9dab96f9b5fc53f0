#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>

#include "base/bytes.hpp"

// The value tree that stands for a GstStructure in metas, events and caps. structure_text.hpp and
// meta_binary.hpp turn it into bytes and back.
namespace cudaipc {

// The numbers are part of the C API and of the binary form.
enum class MetaType : uint32_t {
  Null = 0,  // GStreamer's NULL string.
  Boolean = 1,
  Int = 2,
  UInt = 3,
  Int64 = 4,
  UInt64 = 5,
  Float = 6,
  Double = 7,
  Fraction = 8,
  String = 9,
  Buffer = 10,
  Structure = 11,
  Array = 12,
  List = 13,
  Range = 14,
};

// One node of the tree, laid out as cudaipc_value is. It owns nothing: it points into a MetaArena,
// or into whatever it was made from. Any thread may read it.
struct MetaValue {
  struct Fraction {
    int32_t numerator;
    int32_t denominator;
  };

  MetaType type = MetaType::Null;
  uint32_t count = 0;         // Of bytes in a String or a Buffer, and of items in the types after.
  const char* key = nullptr;  // Set in the fields of a Structure.
  // A Structure's name. A String with a name is the text of a value that the tree has no type for,
  // such as caps, a date or an enum. That name is GStreamer's for the type, or empty if the text
  // gave none.
  const char* name = nullptr;
  union {
    int64_t integer = 0;  // Also 0 or 1 for a Boolean.
    uint64_t unsigned_integer;
    double real;
    Fraction fraction;
    const char* data;  // In a tree that was read from bytes, a NUL follows a String's.
    const MetaValue* children;
  };

  static MetaValue of_integer(MetaType type, int64_t number) {
    MetaValue value;
    value.type = type;
    value.integer = number;
    return value;
  }
  static MetaValue of_int(int32_t number) { return of_integer(MetaType::Int, number); }
  static MetaValue of_uint(uint32_t number) { return of_integer(MetaType::UInt, number); }
  static MetaValue of_uint64(uint64_t number) {
    return of_integer(MetaType::UInt64, static_cast<int64_t>(number));
  }
  static MetaValue of_boolean(bool truth) { return of_integer(MetaType::Boolean, truth ? 1 : 0); }
  static MetaValue of_real(MetaType type, double number) {
    MetaValue value;
    value.type = type;
    value.real = number;
    return value;
  }
  static MetaValue of_fraction(Fraction fraction) {
    MetaValue value;
    value.type = MetaType::Fraction;
    value.fraction = fraction;
    return value;
  }
  static MetaValue of_string(std::string_view text, const char* type_name = nullptr) {
    MetaValue value;
    value.type = MetaType::String;
    value.count = static_cast<uint32_t>(text.size());
    value.name = type_name;
    value.data = text.data();
    return value;
  }
  static MetaValue of_buffer(std::span<const std::byte> bytes) {
    MetaValue value = of_string(as_text(bytes));
    value.type = MetaType::Buffer;
    return value;
  }
  static MetaValue of_items(MetaType type, std::span<const MetaValue> items) {
    MetaValue value;
    value.type = type;
    value.count = static_cast<uint32_t>(items.size());
    value.children = items.data();
    return value;
  }
  static MetaValue of_structure(const char* name, std::span<const MetaValue> fields) {
    MetaValue value = of_items(MetaType::Structure, fields);
    value.name = name;
    return value;
  }

  // This value as a structure's field.
  [[nodiscard]] MetaValue as(const char* field_key) const {
    MetaValue field = *this;
    field.key = field_key;
    return field;
  }

  [[nodiscard]] bool is_integer() const {
    return type >= MetaType::Int && type <= MetaType::UInt64;
  }
  [[nodiscard]] bool is_real() const { return type == MetaType::Float || type == MetaType::Double; }
  [[nodiscard]] bool has_items() const {
    return type >= MetaType::Structure && type <= MetaType::Range;
  }

  [[nodiscard]] std::string_view text() const { return {data, count}; }
  [[nodiscard]] std::span<const std::byte> bytes() const {
    return std::as_bytes(std::span(data, count));
  }
  [[nodiscard]] std::span<const MetaValue> items() const { return {children, count}; }

  // A Structure's field, or null. Of two with one key, the last counts, as in GStreamer.
  [[nodiscard]] const MetaValue* field(const char* wanted) const;

  // False for a number that its type cannot hold.
  [[nodiscard]] bool fits_its_type() const {
    switch (type) {
      case MetaType::Boolean:
        return unsigned_integer <= 1;
      case MetaType::Int:
        return integer >= INT32_MIN && integer <= INT32_MAX;
      case MetaType::UInt:
        return unsigned_integer <= UINT32_MAX;
      case MetaType::Fraction:
        return fraction.numerator != INT32_MIN && fraction.denominator > 0;
      default:
        return true;
    }
  }
};

// Most names differ in their first letter, so this beats a call of strcmp().
inline bool same_name(const char* one, const char* other) {
  for (; *one == *other; ++one, ++other) {
    if (*one == '\0') return true;
  }
  return false;
}

inline const MetaValue* MetaValue::field(const char* wanted) const {
  for (size_t index = count; index-- > 0;) {
    if (same_name(children[index].key, wanted)) return &children[index];
  }
  return nullptr;
}

constexpr bool is_ascii_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

// Whether GStreamer allows the letter in names, in keys and in text without quotes.
constexpr bool is_word_letter(char letter) {
  // The digits lie between "-./" and ":".
  return is_ascii_letter(letter) || (letter >= '-' && letter <= ':') || letter == '_' ||
         letter == '+';
}

inline bool is_word(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, is_word_letter);
}

// The memory of trees, which is all freed at once. A small tree takes none from the heap. It
// belongs to one thread at a time, usually on the stack of the call that converts a meta.
class MetaArena {
 public:
  std::span<MetaValue> values(size_t count) {
    auto* first =
        static_cast<MetaValue*>(memory_.allocate(count * sizeof(MetaValue), alignof(MetaValue)));
    std::uninitialized_default_construct_n(first, count);
    return {first, count};
  }

  std::span<const MetaValue> copy(std::span<const MetaValue> items) {
    const std::span<MetaValue> copies = values(items.size());
    std::ranges::copy(items, copies.begin());
    return copies;
  }

  // A NUL follows the letters.
  std::span<char> letters(size_t count) {
    auto* first = static_cast<char*>(memory_.allocate(count + 1, 1));
    first[count] = '\0';
    return {first, count};
  }

  const char* copy(std::string_view text) {
    const std::span<char> copied = letters(text.size());
    std::ranges::copy(text, copied.begin());
    return copied.data();
  }

 private:
  alignas(MetaValue) std::array<std::byte, 2048> first_block_;
  std::pmr::monotonic_buffer_resource memory_{first_block_.data(), first_block_.size()};
};

}  // namespace cudaipc
