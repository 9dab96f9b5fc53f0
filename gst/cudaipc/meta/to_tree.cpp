#include "cudaipc/meta/to_tree.hpp"

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "cudaipc/common/refs.hpp"
#include "cudaipc/meta/from_tree.hpp"
#include "format/meta_rules.hpp"
#include "format/structure_text.hpp"

namespace cudaipc::gst {
namespace {

// Unlike a look-up by key, this takes no lock and does not scan the fields. `visit` must not throw.
template <typename Visit>
void for_each_field(const GstStructure* structure, Visit visit) {
#if GST_CHECK_VERSION(1, 26, 0)
  const auto call = [](const GstIdStr* key, const GValue* value, gpointer data) -> gboolean {
    (*static_cast<Visit*>(data))(gst_id_str_as_str(key), value);
    return TRUE;
  };
  gst_structure_foreach_id_str(structure, call, &visit);
#else
  const auto call = [](GQuark key, const GValue* value, gpointer data) -> gboolean {
    (*static_cast<Visit*>(data))(g_quark_to_string(key), value);
    return TRUE;
  };
  gst_structure_foreach(structure, call, &visit);
#endif
}

MetaValue convert(const GValue* value, MetaArena& arena, unsigned depth);

MetaValue convert_items(const GValue* value, MetaType type, MetaArena& arena, unsigned depth) {
  const bool is_list = type == MetaType::List;
  const std::span<MetaValue> items =
      arena.values((is_list ? gst_value_list_get_size : gst_value_array_get_size)(value));
  for (guint i = 0; i < items.size(); ++i) {
    items[i] = convert((is_list ? gst_value_list_get_value : gst_value_array_get_value)(value, i),
                       arena, depth + 1);
    if (items[i].type == MetaType::Null) throw_cannot_cross("a NULL string in an array");
  }
  return MetaValue::of_items(type, items);
}

void require_plain_caps(const GstCaps* caps, MetaArena& arena, unsigned depth) {
  for (guint i = 0; i < gst_caps_get_size(caps); ++i) {
    to_tree(gst_caps_get_structure(caps, i), arena, depth);
  }
}

// For a type that GStreamer's own writer is to describe.
void require_plain(const GValue* value, MetaArena& arena, unsigned depth) {
  const GType type = G_VALUE_TYPE(value);
  if (type == GST_TYPE_CAPS) return require_plain_caps(gst_value_get_caps(value), arena, depth);
  if (type == GST_TYPE_SAMPLE) {
    GstSample* sample = gst_value_get_sample(value);
    if (GstBuffer* buffer = gst_sample_get_buffer(sample)) to_tree(buffer, arena);
    if (const GstCaps* caps = gst_sample_get_caps(sample)) require_plain_caps(caps, arena, depth);
    if (const GstStructure* info = gst_sample_get_info(sample)) to_tree(info, arena, depth);
    return;
  }
  const bool is_range = type == GST_TYPE_DOUBLE_RANGE || type == GST_TYPE_FRACTION_RANGE ||
                        (type == GST_TYPE_INT_RANGE && gst_value_get_int_range_step(value) == 1);
  if (!is_range && !is_scalar(type) && !is_date(type)) {
    throw_cannot_cross(std::string("a ") + g_type_name(type));
  }
}

// GStreamer gives its short name for a type only as part of a structure.
MetaValue convert_through_text(const GValue* value, MetaArena& arena, unsigned depth) {
  require_plain(value, arena, depth);
  const Ref<GstStructure> holder(gst_structure_new_empty("a"));
  gst_structure_set_value(holder.get(), "b", value);
  const Ref<gchar> text(gst_structure_serialize_full(holder.get(), GST_SERIALIZE_FLAG_NONE));
  const auto tree = text ? parse_structure_text(text.get(), arena, depth - 1) : std::nullopt;
  if (!tree || tree->count != 1)
    throw_cannot_cross(std::string("this ") + G_VALUE_TYPE_NAME(value));
  return tree->children[0].as(nullptr);
}

MetaValue convert_string(const char* text) {
  if (text == nullptr) return {};
  const std::string_view view = text;
  if (view.size() > limits::kMetaBytes) throw_cannot_cross("so long a string");
  return MetaValue::of_string(view);
}

MetaValue convert(const GValue* value, MetaArena& arena, unsigned depth) {
  if (depth > limits::kTextNesting) throw_cannot_cross("a value that is nested so deeply");
  const GType type = G_VALUE_TYPE(value);
  switch (type) {
    case G_TYPE_BOOLEAN:
      return MetaValue::of_boolean(g_value_get_boolean(value) != FALSE);
    case G_TYPE_INT:
      return MetaValue::of_int(g_value_get_int(value));
    case G_TYPE_UINT:
      return MetaValue::of_uint(g_value_get_uint(value));
    case G_TYPE_INT64:
      return MetaValue::of_integer(MetaType::Int64, g_value_get_int64(value));
    case G_TYPE_UINT64:
      return MetaValue::of_uint64(g_value_get_uint64(value));
    case G_TYPE_FLOAT:
      return MetaValue::of_real(MetaType::Float, g_value_get_float(value));
    case G_TYPE_DOUBLE:
      return MetaValue::of_real(MetaType::Double, g_value_get_double(value));
    case G_TYPE_STRING:
      return convert_string(g_value_get_string(value));
    default:
      break;
  }
  if (type == GST_TYPE_ARRAY) return convert_items(value, MetaType::Array, arena, depth);
  if (type == GST_TYPE_LIST) return convert_items(value, MetaType::List, arena, depth);
  if (type == GST_TYPE_FRACTION) {
    const MetaValue fraction = MetaValue::of_fraction(
        {gst_value_get_fraction_numerator(value), gst_value_get_fraction_denominator(value)});
    if (!fraction.fits_its_type()) throw_cannot_cross("this fraction");
    return fraction;
  }
  if (G_TYPE_IS_BOXED(type) && g_value_get_boxed(value) == nullptr) {
    throw_cannot_cross(std::string("a NULL ") + g_type_name(type));
  }
  if (type == GST_TYPE_STRUCTURE) return to_tree(gst_value_get_structure(value), arena, depth);
  if (type == GST_TYPE_BUFFER) return to_tree(gst_value_get_buffer(value), arena);
  return convert_through_text(value, arena, depth);
}

// GStreamer takes any text as a key, though its text form cannot hold all.
void require_word(const char* name) {
  if (!is_word(name)) throw_cannot_cross("the name or key \"" + printable(name) + '"');
}

}  // namespace

void throw_cannot_cross(const std::string& what) {
  throw Error(Errc::InvalidArgument, "It holds " + what + ", which cannot go to another process");
}

MetaValue to_tree(const GstStructure* structure, MetaArena& arena, unsigned depth) {
  const auto count = static_cast<size_t>(gst_structure_n_fields(structure));
  if (count > kMaxStructureFields) throw_cannot_cross("a structure with so many fields");
  const std::span<MetaValue> fields = arena.values(count);
  // No exception may pass through GStreamer's loop, so each field holds its GValue until after it.
  for_each_field(structure, [next = fields.data()](const char* key, const GValue* value) mutable {
    next->key = key;
    next->data = reinterpret_cast<const char*>(value);
    ++next;
  });
  for (MetaValue& field : fields) {
    require_word(field.key);
    field = convert(reinterpret_cast<const GValue*>(field.data), arena, depth + 1).as(field.key);
  }
  const char* name = gst_structure_get_name(structure);
  require_word(name);
  return MetaValue::of_structure(name, fields);
}

MetaValue to_tree(GstBuffer* buffer, MetaArena& arena) {
  const size_t size = gst_buffer_get_size(buffer);
  if (size > limits::kMetaBytes / 2)
    throw_cannot_cross("so large a buffer");  // As hex, it doubles.
  const std::span<char> bytes = arena.letters(size);
  if (size > 0 && gst_buffer_extract(buffer, 0, bytes.data(), size) != size) {
    throw_cannot_cross("a buffer that cannot be mapped");
  }
  return MetaValue::of_buffer(std::as_bytes(bytes));
}

MetaValue quark_to_tree(GQuark quark) {
  const char* text = g_quark_to_string(quark);
  if (text != nullptr && !g_utf8_validate(text, -1, nullptr)) {
    throw_cannot_cross("a label that is not UTF-8");
  }
  return convert_string(text);
}

bool can_cross(const GValue* value) {
  try {
    MetaArena arena;
    convert(value, arena, 1);
    return true;
  } catch (const Error& error) {
    CUDAIPC_LOG(Meta, Debug, std::string("Left out a value. ") + error.what());
    return false;
  }
}

std::optional<std::string> write_structure(const GstStructure* structure) {
  try {
    MetaArena arena;
    return write_structure_text(to_tree(structure, arena), TextStyle::Compact);
  } catch (const Error& error) {
    CUDAIPC_LOG(Meta, Debug, std::string("Left out a structure. ") + error.what());
    return std::nullopt;
  }
}

}  // namespace cudaipc::gst
