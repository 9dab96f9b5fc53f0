// The writing half of structure_text.hpp.
//
// GStreamer's own writer would lose metas that a source has read: it gives all items of an array
// the first one's type, and doubles the backslashes at each level of structures in nested arrays.
#include <charconv>
#include <cmath>

#include "format/structure_text.hpp"

namespace cudaipc {
namespace {

template <typename Number, typename... Format>
std::string number_text(Number number, Format... format) {
  std::array<char, 32> digits{};
  char* first = digits.data();
  return {first, std::to_chars(first, first + digits.size(), number, format...).ptr};
}

// Empty for an array or a list, whose text has its items' types.
std::string_view type_name(const MetaValue& value) {
  constexpr std::array<std::string_view, 14> kNames{
      "string", "boolean",  "int",    "uint",   "gint64",    "guint64", "float",
      "double", "fraction", "string", "buffer", "structure", "",        ""};
  if (value.type == MetaType::String && value.name != nullptr) return value.name;
  if (value.type != MetaType::Range) return kNames.at(static_cast<size_t>(value.type));
  // A structure's or caps' type before the bracket would make it theirs.
  const bool of_numbers = value.count > 0 && value.children[0].type < MetaType::String;
  return of_numbers ? type_name(value.children[0]) : "";
}

// Appends a tree's text to a string, or only counts it. It lives within one call.
class Writer {
 public:
  Writer(std::string* out, TextStyle style) : out_(out), compact_(style == TextStyle::Compact) {}

  [[nodiscard]] size_t size() const { return size_; }

  void structure(const MetaValue& value) {
    put(value.name);
    for (const MetaValue& field : value.items()) {
      put(", ");
      put(field.key);
      put("=");
      type(field);
      untyped(field);
    }
    put(";");
  }

 private:
  void put(std::string_view text) {
    size_ += text.size();
    if (out_ != nullptr) out_->append(text);
  }

  void type(const MetaValue& value) {
    const std::string_view name = type_name(value);
    if (name.empty()) return;
    put("(");
    put(name);
    put(")");
  }

  void untyped(const MetaValue& value, bool in_range = false) {
    switch (value.type) {
      case MetaType::Null:
        return put("NULL");
      case MetaType::Boolean:
        return put(value.integer != 0 ? "true" : "false");
      case MetaType::Int:
      case MetaType::Int64:
        return put(number_text(value.integer));
      case MetaType::UInt:
      case MetaType::UInt64:
        return put(number_text(value.unsigned_integer));
      case MetaType::Float:
      case MetaType::Double:
        return real(value.real, in_range || value.type == MetaType::Float);
      case MetaType::Fraction:
        return put(number_text(value.fraction.numerator) + '/' +
                   number_text(value.fraction.denominator));
      case MetaType::String:
        return string(value);
      case MetaType::Buffer:
        return hex(value.bytes());
      case MetaType::Structure:
        put("[");
        structure(value);
        return put("]");
      case MetaType::Array:
        return collection(value, "<", " >");
      case MetaType::List:
        return collection(value, "{", " }");
      case MetaType::Range:
        return range(value);
    }
  }

  // GStreamer writes 17 digits, so that 0.1 becomes 0.10000000000000001.
  void real(double number, bool as_gstreamer_does) {
    if (!compact_) return put(real_text(number));
    put(as_gstreamer_does ? number_text(number, std::chars_format::general, 17)
                          : number_text(number));
  }

  void string(const MetaValue& value) {
    const std::string_view text = value.text();
    if (value.name != nullptr && is_caps_type(value.name) && is_safe_to_parse(text) &&
        size_before_closing_bracket(std::string(text) + ']') == text.size()) {
      put("[");
      put(text);
      return put("]");
    }
    if ((compact_ || value.name != nullptr) && is_word(text) && text != "NULL") return put(text);
    put("\"");
    for (std::string_view rest = text; !rest.empty();) {
      const size_t plain = std::ranges::find_if_not(rest, is_word_letter) - rest.begin();
      put(rest.substr(0, plain));
      if (plain == rest.size()) break;
      escaped(rest[plain]);
      rest.remove_prefix(plain + 1);
    }
    put("\"");
  }

  // An opening bracket is always in octal, because a reader counts even a quoted one as nesting.
  void escaped(char letter) {
    const auto code = static_cast<unsigned char>(letter);
    put("\\");
    if (compact_ && code >= ' ' && code <= '~' &&
        std::string_view("([{<").find(letter) == std::string_view::npos) {
      return put({&letter, 1});
    }
    const std::array digits{static_cast<char>('0' + (code >> 6)),
                            static_cast<char>('0' + (code >> 3 & 7)),
                            static_cast<char>('0' + (code & 7))};
    put({digits.data(), digits.size()});
  }

  void hex(std::span<const std::byte> bytes) {
    size_ += 2 * bytes.size();
    if (out_ == nullptr) return;
    constexpr std::string_view kDigits = "0123456789abcdef";
    for (const std::byte byte : bytes) {
      *out_ += kDigits[std::to_integer<size_t>(byte) >> 4];
      *out_ += kDigits[std::to_integer<size_t>(byte) & 15];
    }
  }

  void collection(const MetaValue& value, std::string_view opener, std::string_view closer) {
    const auto items = value.items();
    // An empty buffer has no text, so only a type of its own shows that it is there.
    const auto is_like_first = [&](const MetaValue& item) {
      return type_name(item) == type_name(items[0]) &&
             (item.type != MetaType::Buffer || item.count > 0);
    };
    const bool share_type = compact_ && std::ranges::all_of(items, is_like_first);
    if (share_type && !items.empty()) type(items[0]);
    put(opener);
    if (!compact_ && items.empty()) put(" ");
    for (const MetaValue& item : items) {
      put(&item == items.data() ? " " : ", ");
      if (!share_type) type(item);
      untyped(item);
    }
    put(closer);
  }

  void range(const MetaValue& value) {
    put("[");
    for (const MetaValue& item : value.items()) {
      put(&item == value.children ? " " : ", ");
      if (type_name(item) != type_name(value)) type(item);
      untyped(item, true);
    }
    put(" ]");
  }

  std::string* out_;
  bool compact_;
  size_t size_ = 0;
};

}  // namespace

std::string write_structure_text(const MetaValue& structure, TextStyle style) {
  std::string text;
  Writer(&text, style).structure(structure);
  return text;
}

size_t structure_text_size(const MetaValue& structure, TextStyle style) {
  Writer counter(nullptr, style);
  counter.structure(structure);
  return counter.size();
}

std::string real_text(double number) {
  if (std::isnan(number)) return "nan";
  // Python changes to an exponent at the same sizes.
  if (number != 0 && (std::abs(number) < 1e-4 || std::abs(number) >= 1e16)) {
    return number_text(number, std::chars_format::scientific);
  }
  const std::string text = number_text(number, std::chars_format::fixed);
  return text.find('.') == std::string::npos ? text + ".0" : text;
}

}  // namespace cudaipc
