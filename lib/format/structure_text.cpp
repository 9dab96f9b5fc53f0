#include "format/structure_text.hpp"

#include <charconv>

#include "base/limits.hpp"

namespace cudaipc {
namespace {

// Each item of an array may repeat the look-up of its type's name.
constexpr size_t kMaxTypeNameBytes = 256;

struct Malformed {};

void require(bool condition) {
  if (!condition) throw Malformed{};
}

// A type as the text names it. One that the tree does not have is a String with its name.
struct StatedType {
  std::string_view name;
  MetaType type = MetaType::String;
};

StatedType type_named(std::string_view name) {
  struct Spellings {
    MetaType type;
    std::array<std::string_view, 4> names;  // The usual one comes first.
  };
  static constexpr std::array<Spellings, 11> kTypes{{
      {MetaType::Int, {"int", "i", "gint"}},
      {MetaType::UInt, {"uint", "u", "guint"}},
      {MetaType::String, {"string", "s", "str", "gchararray"}},
      {MetaType::Double, {"double", "d", "gdouble"}},
      {MetaType::Structure, {"structure", "GstStructure"}},
      {MetaType::Float, {"float", "f", "gfloat"}},
      {MetaType::Boolean, {"boolean", "b", "bool", "gboolean"}},
      {MetaType::Int64, {"gint64"}},
      {MetaType::UInt64, {"guint64"}},
      {MetaType::Fraction, {"fraction", "GstFraction"}},
      {MetaType::Buffer, {"buffer", "GstBuffer"}},
  }};
  if (name.empty()) return {};
  for (const auto& [type, names] : kTypes) {
    if (std::ranges::find(names, name) != names.end()) return {names[0], type};
  }
  return {name};
}

template <typename Number, typename... Base>
std::optional<Number> whole_number(std::string_view text, Base... base) {
  Number number{};
  const char* end = text.data() + text.size();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `end` goes with it.
  const auto [stop, problem] = std::from_chars(text.data(), end, number, base...);
  return problem == std::errc{} && stop == end ? std::optional(number) : std::nullopt;
}

std::optional<MetaValue> read_integer(MetaType type, std::string_view text) {
  const bool is_hex = text.starts_with("0x") && !text.starts_with("0x-");
  if (is_hex) text.remove_prefix(2);
  // GStreamer reads a leading zero as octal and Python as decimal. Above 7, that is left to them.
  if (!is_hex && (text.starts_with('0') || text.starts_with("-0"))) {
    const auto small = whole_number<int64_t>(text);
    if (!small || *small < -7 || *small > 7) return std::nullopt;
  }
  const int base = is_hex ? 16 : 10;
  if (type == MetaType::UInt64) {
    const auto number = whole_number<uint64_t>(text, base);
    return number ? std::optional(MetaValue::of_uint64(*number)) : std::nullopt;
  }
  const auto number = whole_number<int64_t>(text, base);
  if (!number) return std::nullopt;
  const MetaValue value = MetaValue::of_integer(type, *number);
  return value.fits_its_type() ? std::optional(value) : std::nullopt;
}

// A boolean or a number, if it is spelled in a way that means the same to every reader.
std::optional<MetaValue> read_scalar(MetaType type, std::string_view text) {
  switch (type) {
    case MetaType::Boolean:
      if (text != "true" && text != "false") return std::nullopt;
      return MetaValue::of_boolean(text == "true");
    case MetaType::Int:
    case MetaType::UInt:
    case MetaType::Int64:
    case MetaType::UInt64:
      return read_integer(type, text);
    case MetaType::Float:
    case MetaType::Double: {
      const auto number = whole_number<double>(text);
      return number ? std::optional(MetaValue::of_real(type, *number)) : std::nullopt;
    }
    case MetaType::Fraction: {
      const auto fraction = parse_fraction_text(text);
      return fraction ? std::optional(MetaValue::of_fraction(*fraction)) : std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

MetaType guess_type(std::string_view word) {
  if (word.find_first_not_of("-0123456789") == std::string_view::npos) return MetaType::Int;
  if (word.find_first_not_of("+-.0123456789Ee") == std::string_view::npos) return MetaType::Double;
  return MetaType::Boolean;
}

bool is_octal(char letter, char highest = '7') {
  return letter >= '0' && letter <= highest;
}

// Reads one text into its caller's arena, and throws Malformed. It lives within one call.
class Parser {
 public:
  Parser(std::string_view text, MetaArena& arena, unsigned depth)
      : rest_(text), arena_(arena), depth_(depth) {}

  MetaValue whole_structure() {
    const MetaValue structure = fields(word());
    require(at_end());
    return structure;
  }

  CapsTree whole_caps() {
    CapsTree caps;
    do {
      const std::string_view name = word();
      if (name == "ANY" || name == "EMPTY" || name == "NONE") {
        require(at_end());
        if (name == "ANY") return {true, {}};
        break;
      }
      std::string feature_text = features();
      caps.entries.push_back({fields(name), std::move(feature_text)});
    } while (!at_end());
    return caps;
  }

  // Keeps `found` up to date as it goes, so that it stands if a later field is malformed.
  void find_field(std::string_view wanted, std::optional<std::string>& found) {
    word();
    features();
    while (take(',')) {
      const std::string_view key = field_key();
      const StatedType type = stated_type({});
      skip_spaces();
      const std::string_view before = rest_;
      const MetaValue field = value(type);
      if (key != wanted) continue;
      found = field.type == MetaType::String ? field.text()
                                             : before.substr(0, before.size() - rest_.size());
      if (field.type != MetaType::String && found->starts_with('"')) {
        found = Parser(before.substr(1), arena_, depth_).quoted();
      }
    }
  }

 private:
  void skip_spaces() {
    while (!rest_.empty() && (rest_[0] == ' ' || (rest_[0] >= '\t' && rest_[0] <= '\r'))) {
      rest_.remove_prefix(1);
    }
  }

  bool at_end() {
    skip_spaces();
    return rest_.empty();
  }

  bool take(char wanted) {
    if (at_end() || rest_[0] != wanted) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view take_first(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view word() {
    skip_spaces();
    return take_first(std::ranges::find_if_not(rest_, is_word_letter) - rest_.begin());
  }

  // What follows an opening quote.
  std::string quoted() {
    std::string text;
    for (;;) {
      require(!rest_.empty());
      const char letter = take_first(1)[0];
      if (letter == '"') return text;
      if (letter != '\\') {
        text += letter;
      } else if (rest_.size() >= 3 && is_octal(rest_[0], '3') && is_octal(rest_[1]) &&
                 is_octal(rest_[2])) {
        const std::string_view digits = take_first(3);
        text += static_cast<char>((digits[0] & 7) << 6 | (digits[1] & 7) << 3 | (digits[2] & 7));
      } else {
        require(!rest_.empty());
        text += take_first(1);
      }
    }
  }

  std::string features() {
    if (!take('(')) return {};
    std::string text(word());
    while (take(',')) text.append(",").append(word());
    require(take(')') && !text.empty());
    return text;
  }

  std::string_view field_key() {
    const std::string_view key = word();
    require(!key.empty() && take('='));
    return key;
  }

  MetaValue fields(std::string_view name) {
    require(!name.empty());
    const size_t first = open_items_.size();
    while (take(',')) {
      const char* key = arena_.copy(field_key());
      open_items_.push_back(value(stated_type({})).as(key));
    }
    take(';');
    return MetaValue::of_structure(arena_.copy(name), close_items(first));
  }

  std::span<const MetaValue> close_items(size_t first) {
    const auto items = arena_.copy(std::span(open_items_).subspan(first));
    open_items_.resize(first);
    return items;
  }

  // `inherited` is the type that the enclosing array, list or range names.
  StatedType stated_type(const StatedType& inherited) {
    if (!take('(')) return inherited;
    const std::string_view name = word();
    require(take(')') && name.size() <= kMaxTypeNameBytes);
    // Copied here, so that the items of an array share one copy.
    return type_named({arena_.copy(name), name.size()});
  }

  MetaValue value(const StatedType& type) {
    require(++depth_ <= limits::kTextNesting);
    MetaValue result;
    if (take('<')) {
      result = collection(MetaType::Array, type, '>');
    } else if (take('{')) {
      result = collection(MetaType::List, type, '}');
    } else if (take('[')) {
      result = bracketed(type);
    } else if (take('"')) {
      result = literal(type.name.empty() ? type_named("string") : type, quoted());
    } else {
      result = unquoted(type, word());
    }
    --depth_;
    return result;
  }

  MetaValue collection(MetaType kind, StatedType item_type, char closer) {
    constexpr std::array<std::string_view, 4> kOwnTypes{"array", "list", "GstValueArray",
                                                        "GstValueList"};
    if (std::ranges::find(kOwnTypes, item_type.name) != kOwnTypes.end()) item_type = {};
    const size_t first = open_items_.size();
    while (!take(closer)) {
      require(open_items_.size() == first || take(','));
      open_items_.push_back(value(stated_type(item_type)));
    }
    return MetaValue::of_items(kind, close_items(first));
  }

  MetaValue bracketed(const StatedType& type) {
    MetaValue result;
    if (type.type == MetaType::Structure) {
      result = fields(word());
    } else if (is_caps_type(type.name)) {
      const auto size = size_before_closing_bracket(rest_);
      if (!size) throw Malformed{};
      result = named_text(type, take_first(*size));
    } else {
      return collection(MetaType::Range, type, ']');
    }
    require(take(']'));
    return result;
  }

  MetaValue unquoted(const StatedType& type, std::string_view text) {
    if (text.empty() && type.type != MetaType::Buffer) {
      require(type.type != MetaType::Structure);
      return named_text(type, text);
    }
    if (type.name.empty()) {
      const auto guessed = read_scalar(guess_type(text), text);
      return guessed ? *guessed : named_text(type, text);
    }
    const bool may_be_null =
        type.name == "string" || is_caps_type(type.name) || type.type == MetaType::Structure;
    return may_be_null && text == "NULL" ? MetaValue{} : literal(type, text);
  }

  MetaValue literal(const StatedType& type, std::string_view text) {
    if (type.name == "string") return MetaValue::of_string({arena_.copy(text), text.size()});
    if (type.type == MetaType::Structure) return Parser(text, arena_, depth_).whole_structure();
    if (type.type == MetaType::Buffer) {
      const auto buffer = parse_buffer_text(text, arena_);
      if (!buffer) throw Malformed{};
      return *buffer;
    }
    const auto scalar = read_scalar(type.type, text);
    return scalar ? *scalar : named_text(type, text);
  }

  MetaValue named_text(const StatedType& type, std::string_view text) {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a NUL follows each type's name.
    const char* name = type.name.empty() ? "" : type.name.data();
    return MetaValue::of_string({arena_.copy(text), text.size()}, name);
  }

  std::string_view rest_;
  MetaArena& arena_;
  unsigned depth_;
  std::vector<MetaValue> open_items_;  // Those of each structure or array that has not ended yet.
};

}  // namespace

std::optional<MetaValue> parse_structure_text(std::string_view text, MetaArena& arena,
                                              unsigned depth) {
  try {
    require(is_safe_to_parse(text));
    return Parser(text, arena, depth).whole_structure();
  } catch (const Malformed&) {
    return std::nullopt;
  }
}

std::optional<CapsTree> parse_caps_text(std::string_view text, MetaArena& arena, unsigned depth) {
  try {
    require(is_safe_to_parse(text));
    return Parser(text, arena, depth).whole_caps();
  } catch (const Malformed&) {
    return std::nullopt;
  }
}

std::optional<MetaValue> parse_buffer_text(std::string_view hex, MetaArena& arena) {
  if (hex.size() % 2 != 0) return std::nullopt;
  const std::span<char> bytes = arena.letters(hex.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i) {
    const auto byte = whole_number<uint8_t>(hex.substr(2 * i, 2), 16);
    if (!byte) return std::nullopt;
    bytes[i] = static_cast<char>(*byte);
  }
  return MetaValue::of_buffer(std::as_bytes(bytes));
}

std::optional<MetaValue::Fraction> parse_fraction_text(std::string_view text) {
  const size_t slash = text.find('/');
  const auto numerator = whole_number<int32_t>(text.substr(0, slash));
  const auto denominator =
      whole_number<int32_t>(slash == std::string_view::npos ? "1" : text.substr(slash + 1));
  if (!numerator || !denominator) return std::nullopt;
  const MetaValue value = MetaValue::of_fraction({*numerator, *denominator});
  return value.fits_its_type() ? std::optional(value.fraction) : std::nullopt;
}

std::optional<std::string> structure_field(std::string_view text, std::string_view key) {
  MetaArena arena;
  std::optional<std::string> found;
  try {
    Parser(text, arena, 0).find_field(key, found);
  } catch (const Malformed&) {
    return found;
  }
  return found;
}

bool is_safe_to_parse(std::string_view text) {
  // Quoted text may hold a whole structure that is parsed in its turn. So an opening bracket
  // counts wherever it stands, while a quoted closing one cancels only those of its own string.
  unsigned depth = 0;
  unsigned quoted_depth = 0;
  bool quoted = false;
  bool escaped = false;
  for (const char letter : text) {
    unsigned& level = quoted ? quoted_depth : depth;
    if (letter == '\0') return false;
    if (letter == '"' && !escaped) {
      quoted = !quoted;
      quoted_depth = 0;
    } else if (letter == '(' || letter == '[' || letter == '{' || letter == '<') {
      if (++level > limits::kTextNesting) return false;
    } else if (letter == ')' || letter == ']' || letter == '}' || letter == '>') {
      if (level > 0) --level;
    }
    escaped = letter == '\\' && !escaped;
  }
  return true;
}

std::optional<size_t> size_before_closing_bracket(std::string_view text) {
  size_t open = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (quoted && text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      quoted = !quoted;
    } else if (!quoted && text[at] == '[') {
      ++open;
    } else if (!quoted && text[at] == ']' && open-- == 0) {
      return at;
    }
  }
  return std::nullopt;
}

}  // namespace cudaipc
