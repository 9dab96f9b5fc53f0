#include "metas.hpp"

#include <gst/video/video.h>

#include <string>

#include "analytics.hpp"

namespace cudaipc::kit {
namespace {

constexpr char kCustomMeta[] = "StampMeta";
const GstMetaInfo* opaque_info = nullptr;

std::string hex(const uint8_t* bytes, size_t size) {
  std::string text;
  for (size_t i = 0; i < size; ++i) {
    text += "0123456789abcdef"[bytes[i] / 16];
    text += "0123456789abcdef"[bytes[i] % 16];
  }
  return text;
}

GstStructure* describe_region(const GstVideoRegionOfInterestMeta& region) {
  std::string parameters;
  for (const GList* item = region.params; item != nullptr; item = item->next) {
    g_autofree char* text = gst_structure_to_string(GST_STRUCTURE(item->data));
    parameters += text;
  }
  return gst_structure_new("meta", "kind", G_TYPE_STRING, "region", "label", G_TYPE_STRING,
                           g_quark_to_string(region.roi_type), "id", G_TYPE_INT, region.id,
                           "parent", G_TYPE_INT, region.parent_id, "x", G_TYPE_UINT, region.x, "y",
                           G_TYPE_UINT, region.y, "width", G_TYPE_UINT, region.w, "height",
                           G_TYPE_UINT, region.h, "parameters", G_TYPE_STRING, parameters.c_str(),
                           nullptr);
}

GstStructure* describe_timecode(const GstVideoTimeCode& code) {
  g_autofree char* text = gst_video_time_code_to_string(&code);
  GDateTime* jam = code.config.latest_daily_jam;
  return gst_structure_new("meta", "kind", G_TYPE_STRING, "timecode", "time", G_TYPE_STRING, text,
                           "rate", GST_TYPE_FRACTION, code.config.fps_n, code.config.fps_d, "flags",
                           G_TYPE_UINT, code.config.flags, "field", G_TYPE_UINT, code.field_count,
                           "jam", G_TYPE_INT64,
                           jam != nullptr ? g_date_time_to_unix(jam) : gint64{-1}, nullptr);
}

GstStructure* describe(GstMeta* meta) {
  const GType api = meta->info->api;
  if (meta->info == opaque_info) {
    return gst_structure_new("meta", "kind", G_TYPE_STRING, "opaque", nullptr);
  }
  if (gst_meta_info_is_custom(meta->info)) {
    auto* custom = reinterpret_cast<GstCustomMeta*>(meta);
    GstStructure* fields = gst_structure_copy(gst_custom_meta_get_structure(custom));
    gst_structure_set(fields, "kind", G_TYPE_STRING, g_type_name(meta->info->type), nullptr);
    return fields;
  }
  if (api == GST_REFERENCE_TIMESTAMP_META_API_TYPE) {
    const auto* time = reinterpret_cast<GstReferenceTimestampMeta*>(meta);
    return gst_structure_new("meta", "kind", G_TYPE_STRING, "reference-timestamp", "reference",
                             GST_TYPE_CAPS, time->reference, "timestamp", G_TYPE_UINT64,
                             time->timestamp, "duration", G_TYPE_UINT64, time->duration, nullptr);
  }
  if (api == GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE) {
    return describe_region(*reinterpret_cast<GstVideoRegionOfInterestMeta*>(meta));
  }
  if (api == GST_VIDEO_TIME_CODE_META_API_TYPE) {
    return describe_timecode(reinterpret_cast<GstVideoTimeCodeMeta*>(meta)->tc);
  }
  if (api == GST_VIDEO_CAPTION_META_API_TYPE) {
    const auto* caption = reinterpret_cast<GstVideoCaptionMeta*>(meta);
    return gst_structure_new("meta", "kind", G_TYPE_STRING, "caption", "type", G_TYPE_INT,
                             caption->caption_type, "data", G_TYPE_STRING,
                             hex(caption->data, caption->size).c_str(), nullptr);
  }
  if (api == GST_VIDEO_CROP_META_API_TYPE) {
    const auto* crop = reinterpret_cast<GstVideoCropMeta*>(meta);
    return gst_structure_new("meta", "kind", G_TYPE_STRING, "crop", "x", G_TYPE_UINT, crop->x, "y",
                             G_TYPE_UINT, crop->y, "width", G_TYPE_UINT, crop->width, "height",
                             G_TYPE_UINT, crop->height, nullptr);
  }
  if (api == GST_VIDEO_SEI_USER_DATA_UNREGISTERED_META_API_TYPE) {
    const auto* sei = reinterpret_cast<GstVideoSEIUserDataUnregisteredMeta*>(meta);
    return gst_structure_new("meta", "kind", G_TYPE_STRING, "sei", "uuid", G_TYPE_STRING,
                             hex(sei->uuid, sizeof sei->uuid).c_str(), "data", G_TYPE_STRING,
                             hex(sei->data, sei->size).c_str(), nullptr);
  }
  return describe_analytics(meta);
}

}  // namespace

void register_metas() {
  gst_meta_register_custom_simple(kCustomMeta);
  const char* no_tags[] = {nullptr};
  opaque_info = gst_meta_register(
      gst_meta_api_type_register("StampOpaqueMetaAPI", no_tags), "StampOpaqueMeta", sizeof(GstMeta),
      [](GstMeta*, gpointer, GstBuffer*) -> gboolean { return TRUE; }, nullptr, nullptr);
}

void add_metas(GstBuffer* buffer, uint32_t number, size_t filler) {
  gst_structure_set(gst_custom_meta_get_structure(gst_buffer_add_custom_meta(buffer, kCustomMeta)),
                    "number", G_TYPE_UINT, number, "text", G_TYPE_STRING,
                    "caf\u00e9, \"quoted\"; !", "filler", G_TYPE_STRING,
                    std::string(filler, 'x').c_str(), nullptr);

  g_autoptr(GstCaps) reference = gst_caps_new_empty_simple("timestamp/x-stamp");
  gst_buffer_add_reference_timestamp_meta(buffer, reference, number * GST_SECOND, 40);

  auto* face = gst_buffer_add_video_region_of_interest_meta(buffer, "face", number % 7, 2, 10, 12);
  face->id = static_cast<gint>(number);
  gst_video_region_of_interest_meta_add_param(
      face, gst_structure_new("detection", "number", G_TYPE_UINT, number, nullptr));
  gst_video_region_of_interest_meta_add_param(
      face, gst_structure_new("quality", "score", G_TYPE_DOUBLE, 0.5, nullptr));
  auto* eye = gst_buffer_add_video_region_of_interest_meta(buffer, "eye", 3, 4, 2, 1);
  eye->id = -2;
  eye->parent_id = face->id;

  g_autoptr(GDateTime) jam = g_date_time_new_from_unix_utc(86400);
  gst_buffer_add_video_time_code_meta_full(buffer, 25, 1, jam, GST_VIDEO_TIME_CODE_FLAGS_INTERLACED,
                                           1, number / 1500 % 60, number / 25 % 60, number % 25, 1);

  uint8_t bytes[] = {0xfc, static_cast<uint8_t>(number >> 8), static_cast<uint8_t>(number)};
  gst_buffer_add_video_caption_meta(buffer, GST_VIDEO_CAPTION_TYPE_CEA708_RAW, bytes, sizeof bytes);

  GstVideoCropMeta* crop = gst_buffer_add_video_crop_meta(buffer);
  crop->x = number % 5;
  crop->y = 1;
  crop->width = 16;
  crop->height = 8;

  uint8_t uuid[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  gst_buffer_add_video_sei_user_data_unregistered_meta(buffer, uuid, bytes + 1, sizeof bytes - 1);
}

void add_opaque_meta(GstBuffer* buffer) {
  gst_buffer_add_meta(buffer, opaque_info, nullptr);
}

void describe_metas(GstBuffer* buffer, GValue* array) {
  g_value_init(array, GST_TYPE_ARRAY);
  gpointer state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta(buffer, &state)) {
    GstStructure* description = describe(meta);
    if (description == nullptr) continue;
    GValue item = G_VALUE_INIT;
    g_value_init(&item, GST_TYPE_STRUCTURE);
    g_value_take_boxed(&item, description);
    gst_value_array_append_and_take_value(array, &item);
  }
}

}  // namespace cudaipc::kit
