#include "plain_data.hpp"

#include <algorithm>
#include <array>

#include "refs.hpp"
#include "wire/limits.hpp"

namespace cudaipc::gst {
namespace {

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
    const bool is_list = type == GST_TYPE_LIST;
    GType item_type = G_TYPE_INVALID;
    const guint size = (is_list ? gst_value_list_get_size : gst_value_array_get_size)(value);
    for (guint i = 0; i < size; ++i) {
      const GValue* item =
          (is_list ? gst_value_list_get_value : gst_value_array_get_value)(value, i);
      // GStreamer writes the first item's type for all of them.
      if (i == 0) item_type = G_VALUE_TYPE(item);
      if (is_null_string(item)) return false;
      if (G_VALUE_TYPE(item) != item_type || !value_can_cross(item, depth + 1)) return false;
    }
    return true;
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
  const Ref<gchar> text(gst_structure_serialize_full(structure, GST_SERIALIZE_FLAG_NONE));
  if (!text) return std::nullopt;
  return text.get();
}

}  // namespace cudaipc::gst
