#include "cudaipc/meta/plain_data.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>
#include <vector>

#include "base/limits.hpp"
#include "cudaipc/common/refs.hpp"

namespace cudaipc::gst {
namespace {

// Of an array or a list.
std::vector<const GValue*> items_of(const GValue* value) {
  const bool is_list = GST_VALUE_HOLDS_LIST(value);
  std::vector<const GValue*> items(
      (is_list ? gst_value_list_get_size : gst_value_array_get_size)(value));
  for (guint i = 0; i < items.size(); ++i) {
    items[i] = (is_list ? gst_value_list_get_value : gst_value_array_get_value)(value, i);
  }
  return items;
}

bool value_can_cross(const GValue* value, unsigned depth);

bool structure_can_cross(const GstStructure* structure, unsigned depth) {
  const auto count = static_cast<guint>(gst_structure_n_fields(structure));
  if (count > kMaxFields) return false;
  for (guint i = 0; i < count; ++i) {
    const char* name = gst_structure_nth_field_name(structure, i);
    if (!value_can_cross(gst_structure_get_value(structure, name), depth + 1)) return false;
  }
  return true;
}

bool caps_can_cross(const GstCaps* caps, unsigned depth) {
  for (guint i = 0; i < gst_caps_get_size(caps); ++i) {
    if (!structure_can_cross(gst_caps_get_structure(caps, i), depth)) return false;
  }
  return true;
}

bool value_can_cross(const GValue* value, unsigned depth) {
  if (depth > limits::kTextNesting) return false;
  const GType type = G_VALUE_TYPE(value);
  if (type == GST_TYPE_ARRAY || type == GST_TYPE_LIST) {
    return std::ranges::all_of(items_of(value), [&](const GValue* item) {
      return !is_null_string(item) && value_can_cross(item, depth + 1);
    });
  }
  if (!G_TYPE_IS_BOXED(type)) {
    if (type == GST_TYPE_INT_RANGE) return gst_value_get_int_range_step(value) == 1;
    return is_scalar(type) || type == G_TYPE_STRING || type == GST_TYPE_FRACTION ||
           type == GST_TYPE_DOUBLE_RANGE || type == GST_TYPE_FRACTION_RANGE;
  }
  if (g_value_get_boxed(value) == nullptr) return false;
  if (type == GST_TYPE_STRUCTURE) return structure_can_cross(gst_value_get_structure(value), depth);
  if (type == GST_TYPE_CAPS) return caps_can_cross(gst_value_get_caps(value), depth);
  if (type == GST_TYPE_BUFFER)
    return gst_buffer_get_size(gst_value_get_buffer(value)) <= limits::kMetaBytes / 2;
  if (type == GST_TYPE_SAMPLE) {
    GstSample* sample = gst_value_get_sample(value);
    GstBuffer* buffer = gst_sample_get_buffer(sample);
    const GstCaps* caps = gst_sample_get_caps(sample);
    const GstStructure* info = gst_sample_get_info(sample);
    return (buffer == nullptr || gst_buffer_get_size(buffer) <= limits::kMetaBytes / 2) &&
           (caps == nullptr || caps_can_cross(caps, depth)) &&
           (info == nullptr || structure_can_cross(info, depth));
  }
  return type == G_TYPE_DATE || type == GST_TYPE_DATE_TIME || type == G_TYPE_DATE_TIME;
}

// GStreamer's own writer would lose metas that a source has read: it gives all items of an array
// the first one's type, and doubles the backslashes at each level of structures in nested arrays.
// So it is asked only for single values. Nothing written here is longer than what the Python
// package writes for the same value, so what fits a publisher's limit fits a relay's.
struct Unwritable {};

struct Written {
  std::string type;  // As "(int)". Empty for an array or a list, whose text has its items' types.
  std::string text;
};

Written write_value(const GValue* value);

std::string owned_text(gchar* text) {
  const Ref<gchar> owner(text);
  if (!owner) throw Unwritable{};
  return text;
}

std::string write_fields(const GstStructure* structure) {
  std::string text = gst_structure_get_name(structure);
  for (gint i = 0; i < gst_structure_n_fields(structure); ++i) {
    const char* name = gst_structure_nth_field_name(structure, i);
    const Written field = write_value(gst_structure_get_value(structure, name));
    text.append(", ").append(name).append("=").append(field.type).append(field.text);
  }
  return text + ';';
}

std::string write_items(const GValue* value, char opener, char closer) {
  std::vector<Written> items;
  for (const GValue* item : items_of(value)) items.push_back(write_value(item));
  // An empty buffer has no text, so only a type of its own shows that it is there.
  const bool alike = std::ranges::all_of(items, [&](const Written& item) {
    return item.type == items.front().type && !item.text.empty();
  });
  std::string text = alike && !items.empty() ? items.front().type : "";
  text += opener;
  for (const Written& item : items) {
    text += &item == &items.front() ? " " : ", ";
    if (!alike) text += item.type;
    text += item.text;
  }
  return text + ' ' + closer;
}

// A reader counts a quoted bracket as nesting. GStreamer has put a backslash before each one.
std::string write_string(const GValue* value) {
  if (is_null_string(value)) return "NULL";
  std::string text;
  for (const char letter : owned_text(gst_value_serialize(value))) {
    if (std::string_view("([{<").find(letter) == std::string_view::npos) {
      text += letter;
    } else {
      for (const int shift : {6, 3, 0}) text += static_cast<char>('0' + (letter >> shift & 7));
    }
  }
  return text;
}

// The shortest text that reads back the same: GStreamer writes 0.1 as 0.10000000000000001.
std::string write_double(double number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

// GStreamer gives its short name for a type only as part of a structure.
Written write_other(const GValue* value) {
  const Ref<GstStructure> holder(gst_structure_new_empty("a"));
  gst_structure_set_value(holder.get(), "b", value);
  const std::string text =
      owned_text(gst_structure_serialize_full(holder.get(), GST_SERIALIZE_FLAG_NONE));
  const size_t start = text.find('(');
  if (start == std::string::npos) throw Unwritable{};
  const size_t end = text.find(')') + 1;
  return {text.substr(start, end - start), text.substr(end, text.size() - end - 1)};
}

Written write_value(const GValue* value) {
  const GType type = G_VALUE_TYPE(value);
  if (type == GST_TYPE_ARRAY) return {"", write_items(value, '<', '>')};
  if (type == GST_TYPE_LIST) return {"", write_items(value, '{', '}')};
  if (type == GST_TYPE_STRUCTURE)
    return {"(structure)", '[' + write_fields(gst_value_get_structure(value)) + ']'};
  if (type == G_TYPE_STRING) return {"(string)", write_string(value)};
  if (type == G_TYPE_DOUBLE) return {"(double)", write_double(g_value_get_double(value))};
  if (type == G_TYPE_INT) return {"(int)", std::to_string(g_value_get_int(value))};
  if (type == G_TYPE_UINT) return {"(uint)", std::to_string(g_value_get_uint(value))};
  return write_other(value);
}

}  // namespace

bool is_scalar(GType type) {
  if (g_type_is_a(type, GST_TYPE_FLAG_SET) != FALSE) return true;
  const std::array types{G_TYPE_BOOLEAN, G_TYPE_UCHAR,  G_TYPE_INT,      G_TYPE_UINT,
                         G_TYPE_LONG,    G_TYPE_ULONG,  G_TYPE_INT64,    G_TYPE_UINT64,
                         G_TYPE_FLOAT,   G_TYPE_DOUBLE, GST_TYPE_BITMASK};
  if (G_TYPE_IS_ENUM(type) || G_TYPE_IS_FLAGS(type))
    return !G_TYPE_IS_ABSTRACT(type) && G_TYPE_IS_DERIVED(type);
  return std::ranges::find(types, type) != types.end();
}

bool is_null_string(const GValue* value) {
  return G_VALUE_HOLDS_STRING(value) && g_value_get_string(value) == nullptr;
}

bool can_cross(const GValue* value) {
  return value_can_cross(value, 1);
}

std::optional<std::string> write_structure(const GstStructure* structure) {
  if (!structure_can_cross(structure, 0)) return std::nullopt;
  try {
    return write_fields(structure);
  } catch (const Unwritable&) {
    return std::nullopt;
  }
}

}  // namespace cudaipc::gst
