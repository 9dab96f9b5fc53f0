#include "cudaipc/meta/from_tree.hpp"

#include <gst/video/video.h>

#include <atomic>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "format/meta_rules.hpp"
#include "format/structure_text.hpp"

namespace cudaipc::gst {
namespace {

[[noreturn]] void throw_wrong(std::string_view type_name) {
  throw Error(Errc::InvalidArgument,
              "A value of the type " + printable(type_name) + " is malformed, or not plain data");
}

// G_TYPE_INVALID for a type that only the peer has, such as a plugin's enum.
GType type_named(const char* name) {
  const std::array<std::pair<std::string_view, GType>, 14> short_names{{
      {"int", G_TYPE_INT},
      {"uint", G_TYPE_UINT},
      {"float", G_TYPE_FLOAT},
      {"double", G_TYPE_DOUBLE},
      {"boolean", G_TYPE_BOOLEAN},
      {"string", G_TYPE_STRING},
      {"fraction", GST_TYPE_FRACTION},
      {"bitmask", GST_TYPE_BITMASK},
      {"caps", GST_TYPE_CAPS},
      {"sample", GST_TYPE_SAMPLE},
      {"date", G_TYPE_DATE},
      {"datetime", GST_TYPE_DATE_TIME},
      {"array", GST_TYPE_ARRAY},
      {"list", GST_TYPE_LIST},
  }};
  for (const auto& [short_name, type] : short_names) {
    if (name == short_name) return type;
  }
  // Decoders put this one in their caps, but it exists only in a process that has used it.
  g_type_ensure(GST_TYPE_VIDEO_MULTIVIEW_FLAGSET);
  return g_type_from_name(name);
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

// The parts of a sample are base64, padded with underscores.
std::string read_sample_part(std::string part) {
  std::ranges::replace(part, '_', '=');
  gsize size = 0;
  const Ref<gchar> decoded(reinterpret_cast<gchar*>(g_base64_decode(part.c_str(), &size)));
  const std::string_view text(decoded.get(), size);
  return std::string(text.substr(0, text.find('\0')));
}

template <typename Content, typename Set>
Value make(GType type, Set set, Content content) {
  Value result(type);
  set(result.get(), content);
  return result;
}

Value boxed(GType type, gpointer owned) {
  return make(type, g_value_take_boxed, owned);
}

Value fraction(MetaValue::Fraction terms) {
  Value result(GST_TYPE_FRACTION);
  gst_value_set_fraction(result.get(), terms.numerator, terms.denominator);
  return result;
}

// "buffer:caps:segment:info", as in a tag that holds an image. Its segment means nothing here.
Value sample(const std::string& text, unsigned depth) {
  if (std::ranges::count(text, ':') != 3) throw_wrong("sample");
  std::array<std::string, 4> parts;
  size_t start = 0;
  for (std::string& part : parts) {
    part = text.substr(start, text.find(':', start) - start);
    start += part.size() + 1;
  }
  const auto& [data, caps_part, segment_part, info_part] = parts;
  Ref<GstBuffer> buffer;
  Ref<GstCaps> caps;
  Ref<GstStructure> info;
  if (data != "None") {
    MetaArena arena;
    const auto bytes = parse_buffer_text(data, arena);
    if (!bytes) throw_wrong("sample");
    buffer = buffer_from_bytes(bytes->bytes());
  }
  if (caps_part != "None") caps = caps_from_text(read_sample_part(caps_part), depth);
  if (info_part != "None") info = structure_from_text(read_sample_part(info_part), depth);
  return boxed(GST_TYPE_SAMPLE, gst_sample_new(buffer.get(), caps.get(), nullptr, info.release()));
}

// For a word whose text names no type, in the order that GStreamer tries.
Value guess(const std::string& text) {
  if (text.empty()) throw_wrong("string");
  for (const GType type : {G_TYPE_INT, G_TYPE_DOUBLE, G_TYPE_BOOLEAN}) {
    Value result(type);
    if (gst_value_deserialize(result.get(), text.c_str())) return result;
  }
  const auto terms = parse_fraction_text(text);
  return terms ? fraction(*terms) : make(G_TYPE_STRING, g_value_set_string, text.c_str());
}

// For a value that the tree has no type for.
Value from_named_string(const MetaValue& value, unsigned depth) {
  const std::string text(value.text());
  if (*value.name == '\0') return guess(text);
  const GType type = type_named(value.name);
  if (type == G_TYPE_INVALID) return make(G_TYPE_STRING, g_value_set_string, text.c_str());
  if (type == GST_TYPE_CAPS) return boxed(type, caps_from_text(text, depth).release());
  if (type == GST_TYPE_SAMPLE) return sample(text, depth);
  const bool is_safe = is_date(type) ? is_date_time(text) : is_scalar(type) && !text.empty();
  if (!is_safe || (type == G_TYPE_DATE_TIME && text.size() < sizeof "0001-01-01T00:00:00")) {
    throw_wrong(value.name);
  }
  Value result(type);
  if (!gst_value_deserialize(result.get(), text.c_str())) throw_wrong(value.name);
  return result;
}

Value convert(const MetaValue& value, unsigned depth);

Value range(const MetaValue& ends, unsigned depth) {
  if (ends.count != 2) throw_wrong("range");
  Value low = convert(ends.children[0], depth + 1);
  Value high = convert(ends.children[1], depth + 1);
  const GType type = G_VALUE_TYPE(low.get());
  if (type != G_VALUE_TYPE(high.get()) ||
      (type != G_TYPE_INT && type != G_TYPE_DOUBLE && type != GST_TYPE_FRACTION) ||
      gst_value_compare(low.get(), high.get()) != GST_VALUE_LESS_THAN) {
    throw_wrong("range");
  }
  Value result;
  if (type == G_TYPE_INT) {
    result = Value(GST_TYPE_INT_RANGE);
    gst_value_set_int_range(result.get(), g_value_get_int(low.get()), g_value_get_int(high.get()));
  } else if (type == G_TYPE_DOUBLE) {
    result = Value(GST_TYPE_DOUBLE_RANGE);
    gst_value_set_double_range(result.get(), g_value_get_double(low.get()),
                               g_value_get_double(high.get()));
  } else {
    result = Value(GST_TYPE_FRACTION_RANGE);
    gst_value_set_fraction_range(result.get(), low.get(), high.get());
  }
  return result;
}

// A tree may have items of mixed types, which GStreamer can hold but will not append. So blanks are
// appended, and then replaced.
Value collection(const MetaValue& value, unsigned depth) {
  const bool is_list = value.type == MetaType::List;
  Value result(is_list ? GST_TYPE_LIST : GST_TYPE_ARRAY);
  Value blank(G_TYPE_INT);
  for (guint i = 0; i < value.count; ++i) {
    (is_list ? gst_value_list_append_value : gst_value_array_append_value)(result.get(),
                                                                           blank.get());
  }
  for (guint i = 0; i < value.count; ++i) {
    const GValue* place =
        (is_list ? gst_value_list_get_value : gst_value_array_get_value)(result.get(), i);
    *const_cast<GValue*>(place) = convert(value.children[i], depth + 1).release();
  }
  return result;
}

Value convert(const MetaValue& value, unsigned depth) {
  switch (value.type) {
    case MetaType::Null:
      break;
    case MetaType::Boolean:
      return make(G_TYPE_BOOLEAN, g_value_set_boolean, static_cast<gboolean>(value.integer));
    case MetaType::Int:
      return make(G_TYPE_INT, g_value_set_int, static_cast<gint>(value.integer));
    case MetaType::UInt:
      return make(G_TYPE_UINT, g_value_set_uint, static_cast<guint>(value.unsigned_integer));
    case MetaType::Int64:
      return make(G_TYPE_INT64, g_value_set_int64, value.integer);
    case MetaType::UInt64:
      return make(G_TYPE_UINT64, g_value_set_uint64, value.unsigned_integer);
    case MetaType::Float:
      return make(G_TYPE_FLOAT, g_value_set_float, static_cast<gfloat>(value.real));
    case MetaType::Double:
      return make(G_TYPE_DOUBLE, g_value_set_double, value.real);
    case MetaType::Fraction:
      return fraction(value.fraction);
    case MetaType::String:
      if (value.name != nullptr) return from_named_string(value, depth);
      return make(G_TYPE_STRING, g_value_set_string, value.data);
    case MetaType::Buffer:
      return boxed(GST_TYPE_BUFFER, buffer_from_bytes(value.bytes()).release());
    case MetaType::Structure:
      return boxed(GST_TYPE_STRUCTURE, structure_from_tree(value, depth).release());
    case MetaType::Array:
    case MetaType::List:
      return collection(value, depth);
    case MetaType::Range:
      return range(value, depth);
  }
  return Value(G_TYPE_STRING);
}

Ref<GstStructure> checked_structure(const MetaValue& structure, unsigned depth) {
  check_structure(structure, MetaRole::Source, {nullptr, structure.name});
  return structure_from_tree(structure, depth);
}

bool are_valid_features(const std::string& text) {
  return text.size() <= limits::kTextBytes &&
         g_regex_match_simple("^(ANY|([A-Za-z]+:[A-Za-z][A-Za-z0-9]*)(,(?2))*)$", text.c_str(),
                              G_REGEX_DEFAULT, G_REGEX_MATCH_DEFAULT) != FALSE;
}

}  // namespace

bool is_scalar(GType type) {
  if (g_type_is_a(type, GST_TYPE_FLAG_SET) != FALSE) return true;
  const std::array types{G_TYPE_BOOLEAN, G_TYPE_UCHAR,  G_TYPE_INT,      G_TYPE_UINT,
                         G_TYPE_LONG,    G_TYPE_ULONG,  G_TYPE_INT64,    G_TYPE_UINT64,
                         G_TYPE_FLOAT,   G_TYPE_DOUBLE, GST_TYPE_BITMASK};
  if (G_TYPE_IS_ENUM(type) || G_TYPE_IS_FLAGS(type)) {
    return !G_TYPE_IS_ABSTRACT(type) && G_TYPE_IS_DERIVED(type);
  }
  return std::ranges::find(types, type) != types.end();
}

bool is_date(GType type) {
  return type == G_TYPE_DATE || type == GST_TYPE_DATE_TIME || type == G_TYPE_DATE_TIME;
}

Ref<GstStructure> structure_from_tree(const MetaValue& structure, unsigned depth) {
  Ref<GstStructure> result(gst_structure_new_empty(structure.name));
  set_fields_from_tree(result.get(), structure, depth);
  return result;
}

void set_fields_from_tree(GstStructure* target, const MetaValue& structure, unsigned depth) {
  for (const MetaValue& field : structure.items()) {
    GValue owned = convert(field, depth + 1).release();
    gst_structure_take_value(target, field.key, &owned);
  }
}

Ref<GstStructure> structure_from_text(std::string_view text, unsigned depth) {
  MetaArena arena;
  const auto tree = parse_structure_text(text, arena, depth);
  if (!tree) throw_wrong("structure");
  return checked_structure(*tree, depth);
}

Ref<GstCaps> caps_from_text(std::string_view text, unsigned depth) {
  MetaArena arena;
  const auto tree = parse_caps_text(text, arena, depth);
  if (!tree) throw_wrong("caps");
  Ref<GstCaps> caps(tree->any ? gst_caps_new_any() : gst_caps_new_empty());
  for (const auto& [structure, features] : tree->entries) {
    if (!features.empty() && !are_valid_features(features)) throw_wrong("caps");
    Ref<GstStructure> entry = checked_structure(structure, depth);
    gst_caps_append_structure_full(
        caps.get(), entry.release(),
        features.empty() ? nullptr : gst_caps_features_from_string(features.c_str()));
  }
  return caps;
}

Ref<GstBuffer> buffer_from_bytes(std::span<const std::byte> bytes) {
  return Ref<GstBuffer>(bytes.empty() ? gst_buffer_new()
                                      : gst_buffer_new_memdup(bytes.data(), bytes.size()));
}

GQuark quark_from_tree(const MetaValue* text) {
  if (text == nullptr) return 0;
  // GLib takes a process-wide lock to find a quark, but none to give a quark's text.
  static std::array<std::atomic<GQuark>, 256> recent{};
  std::atomic<GQuark>& cached = recent[std::hash<std::string_view>{}(text->text()) % recent.size()];
  GQuark quark = cached.load(std::memory_order_acquire);
  if (quark == 0 || !same_name(g_quark_to_string(quark), text->data)) {
    quark = g_quark_from_string(text->data);
    cached.store(quark, std::memory_order_release);
  }
  return quark;
}

}  // namespace cudaipc::gst
