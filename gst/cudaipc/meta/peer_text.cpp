#include "cudaipc/meta/peer_text.hpp"

#include <gst/video/video.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>
#include <vector>

#include "base/limits.hpp"
#include "cudaipc/meta/plain_data.hpp"
#include "format/structure_text.hpp"

namespace cudaipc::gst {
namespace {

struct Malformed {};

void require(bool condition) {
  if (!condition) throw Malformed{};
}

GType type_named(const std::string& name) {
  const std::array<std::pair<std::string_view, GType>, 24> short_names{{
      {"int", G_TYPE_INT},
      {"i", G_TYPE_INT},
      {"uint", G_TYPE_UINT},
      {"u", G_TYPE_UINT},
      {"float", G_TYPE_FLOAT},
      {"f", G_TYPE_FLOAT},
      {"double", G_TYPE_DOUBLE},
      {"d", G_TYPE_DOUBLE},
      {"boolean", G_TYPE_BOOLEAN},
      {"bool", G_TYPE_BOOLEAN},
      {"b", G_TYPE_BOOLEAN},
      {"string", G_TYPE_STRING},
      {"str", G_TYPE_STRING},
      {"s", G_TYPE_STRING},
      {"buffer", GST_TYPE_BUFFER},
      {"fraction", GST_TYPE_FRACTION},
      {"bitmask", GST_TYPE_BITMASK},
      {"structure", GST_TYPE_STRUCTURE},
      {"sample", GST_TYPE_SAMPLE},
      {"date", G_TYPE_DATE},
      {"datetime", GST_TYPE_DATE_TIME},
      {"array", GST_TYPE_ARRAY},
      {"list", GST_TYPE_LIST},
      {"caps", GST_TYPE_CAPS},
  }};
  for (const auto& [short_name, type] : short_names) {
    if (name == short_name) return type;
  }
  // Decoders put this one in their caps, but it exists only in a process that has used it.
  g_type_ensure(GST_TYPE_VIDEO_MULTIVIEW_FLAGSET);
  const GType type = g_type_from_name(name.c_str());
  // The value of a type that only the peer has, such as a plugin's enum, is kept as its text.
  return type != G_TYPE_INVALID ? type : G_TYPE_STRING;
}

bool read_int(std::string_view text, int& number) {
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  return problem == std::errc{} && end == text.data() + text.size() && number != G_MININT;
}

bool read_fraction(std::string_view text, Value& value) {
  const size_t slash = text.find('/');
  int numerator = 0;
  int denominator = 1;
  if (!read_int(text.substr(0, slash), numerator)) return false;
  if (slash != std::string_view::npos && !read_int(text.substr(slash + 1), denominator))
    return false;
  if (denominator <= 0) return false;
  gst_value_set_fraction(value.get(), numerator, denominator);
  return true;
}

// A GstDateTime may stop after the year, the month, the day or the minute.
bool is_date_time(const std::string& text) {
  const std::string_view rest_of_the_year = "0001-01-01T00:00:00Z";
  std::string whole = text;
  if (text.size() == 4 || text.size() == 7 || text.size() == 10) {
    whole += rest_of_the_year.substr(text.size());
  }
  constexpr gint kFlags = G_REGEX_DOLLAR_ENDONLY | G_REGEX_RAW;
  if (!g_regex_match_simple(
          R"(^\d{4}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6})?)?(Z|[+-](0\d|1[0-4]):?[0-5]\d)$)",
          whole.c_str(), static_cast<GRegexCompileFlags>(kFlags), G_REGEX_MATCH_DEFAULT)) {
    return false;
  }
  return g_date_valid_dmy(std::stoi(whole.substr(8, 2)),
                          static_cast<GDateMonth>(std::min(std::stoi(whole.substr(5, 2)), 13)),
                          std::stoi(whole.substr(0, 4))) != FALSE;
}

Ref<GstBuffer> read_hex(std::string_view hex) {
  require(hex.size() % 2 == 0);
  std::vector<uint8_t> bytes(hex.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i) {
    const int high = g_ascii_xdigit_value(hex[2 * i]);
    const int low = g_ascii_xdigit_value(hex[2 * i + 1]);
    require(high >= 0 && low >= 0);
    bytes[i] = static_cast<uint8_t>(high << 4 | low);
  }
  return Ref<GstBuffer>(bytes.empty() ? gst_buffer_new()
                                      : gst_buffer_new_memdup(bytes.data(), bytes.size()));
}

// The parts of a sample are base64, padded with underscores.
std::string read_sample_part(std::string part) {
  std::ranges::replace(part, '_', '=');
  gsize size = 0;
  const Ref<gchar> decoded(reinterpret_cast<gchar*>(g_base64_decode(part.c_str(), &size)));
  const std::string_view text(decoded.get(), size);
  return std::string(text.substr(0, text.find('\0')));
}

class Parser {
 public:
  Parser(std::string_view text, unsigned depth) : rest_(text), depth_(depth) {
    require(depth <= limits::kTextNesting);
  }

  Ref<GstStructure> whole_structure() {
    Ref<GstStructure> result = structure();
    require(peek() == '\0');
    return result;
  }

  Ref<GstCaps> whole_caps() {
    Ref<GstCaps> result = caps();
    require(peek() == '\0');
    return result;
  }

 private:
  char peek() {
    while (!rest_.empty() && g_ascii_isspace(rest_.front())) rest_.remove_prefix(1);
    return rest_.empty() ? '\0' : rest_.front();
  }

  bool take(char wanted) {
    if (peek() != wanted) return false;
    rest_.remove_prefix(1);
    return true;
  }

  char next() {
    require(!rest_.empty());
    const char first = rest_.front();
    rest_.remove_prefix(1);
    return first;
  }

  std::string word() {
    peek();
    std::string text;
    while (!rest_.empty() &&
           (g_ascii_isalnum(rest_.front()) ||
            std::string_view("_-+/:.").find(rest_.front()) != std::string_view::npos)) {
      text += next();
    }
    return text;
  }

  // What follows an opening quote.
  std::string quoted() {
    std::string text;
    for (char letter = next(); letter != '"'; letter = next()) {
      if (letter == '\\') {
        letter = next();
        if (letter >= '0' && letter <= '3') {
          int code = letter - '0';
          for (int i = 0; i < 2; ++i) {
            const char digit = next();
            require(digit >= '0' && digit <= '7');
            code = code * 8 + (digit - '0');
          }
          require(code != 0);
          letter = static_cast<char>(code);
        }
      }
      text += letter;
    }
    return text;
  }

  Ref<GstStructure> structure() { return fields(word()); }

  Ref<GstStructure> fields(const std::string& name) {
    require(g_ascii_isalpha(name[0]));
    // GStreamer warns about the caps names of version 0.10.
    require(!name.starts_with("video/x-raw-") && !name.starts_with("audio/x-raw-"));
    Ref<GstStructure> result(gst_structure_new_empty(name.c_str()));
    for (unsigned count = 0; take(','); ++count) {
      const std::string key = word();
      require(count < kMaxFields && !key.empty() && take('='));
      Value field = value(G_TYPE_INVALID);
      if (name == "taglist" && G_VALUE_HOLDS_STRING(field.get())) {  // GStreamer warns about these.
        const char* text = g_value_get_string(field.get());
        require(text != nullptr && *text != '\0');
      }
      GValue owned = field.release();
      gst_structure_take_value(result.get(), key.c_str(), &owned);
    }
    take(';');
    return result;
  }

  Ref<GstCaps> caps() {
    Ref<GstCaps> result(gst_caps_new_empty());
    do {
      const std::string name = word();
      if (name == "ANY") return Ref<GstCaps>(gst_caps_new_any());
      if (name == "EMPTY" || name == "NONE") return result;
      const std::string feature_text = take('(') ? features() : "";
      Ref<GstStructure> entry = fields(name);
      gst_caps_append_structure_full(
          result.get(), entry.release(),
          feature_text.empty() ? nullptr : gst_caps_features_from_string(feature_text.c_str()));
    } while (peek() != '\0' && peek() != ']');
    return result;
  }

  std::string features() {
    std::string text = word();
    while (take(',')) text += "," + word();
    require(take(')') && text.size() <= limits::kTextBytes);
    require(g_regex_match_simple("^(ANY|([A-Za-z]+:[A-Za-z][A-Za-z0-9]*)(,(?2))*)$", text.c_str(),
                                 G_REGEX_DEFAULT, G_REGEX_MATCH_DEFAULT) != FALSE);
    return text;
  }

  // `type` is that of the enclosing array or range, if it names one.
  Value value(GType type) {
    require(++depth_ <= limits::kTextNesting);
    if (take('(')) {
      type = type_named(word());
      require(take(')'));
    }
    Value result;
    if (take('<')) {
      result = collection(GST_TYPE_ARRAY, type, '>');
    } else if (take('{')) {
      result = collection(GST_TYPE_LIST, type, '}');
    } else if (take('[')) {
      result = bracketed(type);
      require(take(']'));
    } else if (take('"')) {
      result = scalar(type == G_TYPE_INVALID ? G_TYPE_STRING : type, quoted());
    } else {
      result = bare(type, word());
    }
    --depth_;
    return result;
  }

  Value collection(GType kind, GType item_type, char closer) {
    if (item_type == GST_TYPE_ARRAY || item_type == GST_TYPE_LIST) item_type = G_TYPE_INVALID;
    std::vector<Value> items;
    while (!take(closer)) {
      require(items.empty() || take(','));
      items.push_back(value(item_type));
      require(!is_null_string(items.back().get()));
    }
    // The text form allows items of mixed types, but appending them does not: fill in blanks.
    const bool is_list = kind == GST_TYPE_LIST;
    Value result(kind);
    Value blank(G_TYPE_INT);
    for (size_t i = 0; i < items.size(); ++i) {
      (is_list ? gst_value_list_append_value : gst_value_array_append_value)(result.get(),
                                                                             blank.get());
    }
    for (guint i = 0; i < items.size(); ++i) {
      const GValue* place =
          (is_list ? gst_value_list_get_value : gst_value_array_get_value)(result.get(), i);
      *const_cast<GValue*>(place) = items[i].release();
    }
    return result;
  }

  Value bracketed(GType type) {
    if (type == GST_TYPE_STRUCTURE) return boxed(type, structure().release());
    if (type == GST_TYPE_CAPS) return boxed(type, caps().release());
    Value low = value(type);
    require(take(','));
    Value high = value(type);
    type = G_VALUE_TYPE(low.get());
    require(type == G_VALUE_TYPE(high.get()));
    Value range;
    if (type == G_TYPE_INT && g_value_get_int(low.get()) < g_value_get_int(high.get())) {
      range = Value(GST_TYPE_INT_RANGE);
      gst_value_set_int_range(range.get(), g_value_get_int(low.get()), g_value_get_int(high.get()));
    } else if (type == G_TYPE_DOUBLE &&
               g_value_get_double(low.get()) < g_value_get_double(high.get())) {
      range = Value(GST_TYPE_DOUBLE_RANGE);
      gst_value_set_double_range(range.get(), g_value_get_double(low.get()),
                                 g_value_get_double(high.get()));
    } else {
      require(type == GST_TYPE_FRACTION &&
              gst_value_compare(low.get(), high.get()) == GST_VALUE_LESS_THAN);
      range = Value(GST_TYPE_FRACTION_RANGE);
      gst_value_set_fraction_range(range.get(), low.get(), high.get());
    }
    return range;
  }

  Value bare(GType type, const std::string& text) {
    require(!text.empty() || type == GST_TYPE_BUFFER);
    if (type == G_TYPE_STRING && text == "NULL") return Value(G_TYPE_STRING);
    if (type != G_TYPE_INVALID) return scalar(type, text);
    for (const GType guess : {G_TYPE_INT, G_TYPE_DOUBLE, G_TYPE_BOOLEAN}) {
      Value result(guess);
      if (gst_value_deserialize(result.get(), text.c_str())) return result;
    }
    Value fraction(GST_TYPE_FRACTION);
    return read_fraction(text, fraction) ? std::move(fraction) : scalar(G_TYPE_STRING, text);
  }

  Value scalar(GType type, const std::string& text) const {
    if (type == GST_TYPE_STRUCTURE)
      return boxed(type, Parser(text, depth_).whole_structure().release());
    if (type == GST_TYPE_CAPS) return boxed(type, Parser(text, depth_).whole_caps().release());
    if (type == GST_TYPE_BUFFER) return boxed(type, read_hex(text).release());
    if (type == GST_TYPE_SAMPLE) return sample(text);
    const bool is_date =
        type == G_TYPE_DATE || type == GST_TYPE_DATE_TIME || type == G_TYPE_DATE_TIME;
    require(is_date || is_scalar(type) || type == G_TYPE_STRING || type == GST_TYPE_FRACTION);
    Value result(type);
    if (type == G_TYPE_STRING) {
      require(g_utf8_validate(text.c_str(), -1, nullptr) != FALSE);
      g_value_set_string(result.get(), text.c_str());
    } else if (type == GST_TYPE_FRACTION) {
      require(read_fraction(text, result));
    } else {
      require(!text.empty() && (!is_date || is_date_time(text)));
      require(type != G_TYPE_DATE_TIME || text.size() >= sizeof "0001-01-01T00:00:00");
      require(gst_value_deserialize(result.get(), text.c_str()) != FALSE);
    }
    return result;
  }

  // "buffer:caps:segment:info", as in a tag that holds an image. Its segment means nothing here.
  Value sample(const std::string& text) const {
    std::array<std::string, 4> parts;
    require(std::ranges::count(text, ':') == 3);
    size_t start = 0;
    for (std::string& part : parts) {
      part = text.substr(start, text.find(':', start) - start);
      start += part.size() + 1;
    }
    const auto& [data, caps_part, segment_part, info_part] = parts;
    Ref<GstBuffer> buffer;
    Ref<GstCaps> sample_caps;
    Ref<GstStructure> info;
    if (data != "None") buffer = read_hex(data);
    if (caps_part != "None") sample_caps = Parser(read_sample_part(caps_part), depth_).whole_caps();
    if (info_part != "None") info = Parser(read_sample_part(info_part), depth_).whole_structure();
    return boxed(GST_TYPE_SAMPLE,
                 gst_sample_new(buffer.get(), sample_caps.get(), nullptr, info.release()));
  }

  static Value boxed(GType type, gpointer owned) {
    Value result(type);
    g_value_take_boxed(result.get(), owned);
    return result;
  }

  std::string_view rest_;
  unsigned depth_;
};

}  // namespace

Ref<GstStructure> parse_structure(std::string_view text) {
  try {
    return is_safe_to_parse(text) ? Parser(text, 0).whole_structure() : nullptr;
  } catch (const Malformed&) {
    return nullptr;
  }
}

Ref<GstCaps> parse_caps(std::string_view text) {
  try {
    return is_safe_to_parse(text) ? Parser(text, 0).whole_caps() : nullptr;
  } catch (const Malformed&) {
    return nullptr;
  }
}

std::optional<int64_t> integer_field(const GstStructure* structure, const char* name, int64_t min,
                                     int64_t max) {
  const GValue* value = gst_structure_get_value(structure, name);
  std::optional<int64_t> number;
  if (value == nullptr) return number;
  if (G_VALUE_HOLDS_INT(value)) number = g_value_get_int(value);
  if (G_VALUE_HOLDS_UINT(value)) number = g_value_get_uint(value);
  if (G_VALUE_HOLDS_INT64(value)) number = g_value_get_int64(value);
  if (G_VALUE_HOLDS_UINT64(value) && g_value_get_uint64(value) <= INT64_MAX) {
    number = static_cast<int64_t>(g_value_get_uint64(value));
  }
  return number && *number >= min && *number <= max ? number : std::nullopt;
}

}  // namespace cudaipc::gst
