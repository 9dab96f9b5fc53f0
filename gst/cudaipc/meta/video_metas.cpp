// The codecs of gstreamer-video's metas. format/builtin_metas.hpp has the rules for their fields.
#include <gst/video/video.h>

#include <array>

#include "base/limits.hpp"
#include "cudaipc/common/refs.hpp"
#include "cudaipc/meta/from_tree.hpp"
#include "cudaipc/meta/meta_codec.hpp"
#include "cudaipc/meta/to_tree.hpp"
#include "format/builtin_metas.hpp"

namespace cudaipc::gst {
namespace {

using Fields = std::span<const MetaValue>;

constexpr unsigned kParamDepth = 2;  // An item of a field.

MetaValue uint_field(const char* key, guint number) {
  return MetaValue::of_uint(number).as(key);
}

MetaValue bytes_field(const char* key, const guint8* data, size_t size) {
  if (size == 0 || size > limits::kMetaBytes / 2) throw_cannot_cross("no data, or too much");
  return MetaValue::of_buffer(std::as_bytes(std::span(data, size))).as(key);
}

// GStreamer only copies from it, though not every function says so.
guint8* data_of(std::span<const std::byte> bytes) {
  return reinterpret_cast<guint8*>(const_cast<std::byte*>(bytes.data()));
}

Fields write_region(GstMeta* meta, MetaArena& arena, SkippedMetas& /*skipped*/) {
  const auto* region = reinterpret_cast<const GstVideoRegionOfInterestMeta*>(meta);
  const std::span<MetaValue> params = arena.values(g_list_length(region->params));
  const GList* item = region->params;
  for (MetaValue& param : params) {
    param = to_tree(static_cast<const GstStructure*>(item->data), arena, kParamDepth);
    item = item->next;
  }
  const Fields fields = copy_fields(
      arena,
      {quark_to_tree(region->roi_type).as("type"), MetaValue::of_int(region->id).as("id"),
       MetaValue::of_int(region->parent_id).as("parent-id"), uint_field("x", region->x),
       uint_field("y", region->y), uint_field("width", region->w), uint_field("height", region->h),
       MetaValue::of_items(MetaType::Array, params).as("params")});
  return params.empty() ? fields.first(fields.size() - 1) : fields;
}

void read_region(const MetaFields& fields, GstBuffer* buffer) {
  const RegionFields given = read_region_fields(fields);
  auto* region = gst_buffer_add_video_region_of_interest_meta_id(
      buffer, quark_from_tree(given.type), given.area.x, given.area.y, given.area.width,
      given.area.height);
  region->id = given.id.value_or(region->id);
  region->parent_id = given.parent_id.value_or(region->parent_id);
  try {
    for (const MetaValue& param : given.params) {
      gst_video_region_of_interest_meta_add_param(
          region, structure_from_tree(param, kParamDepth).release());
    }
  } catch (...) {
    gst_buffer_remove_meta(buffer, &region->meta);
    throw;
  }
}

Fields write_time_code(GstMeta* meta, MetaArena& arena, SkippedMetas& /*skipped*/) {
  const GstVideoTimeCode& code = reinterpret_cast<const GstVideoTimeCodeMeta*>(meta)->tc;
  GDateTime* jam = code.config.latest_daily_jam;
  const Ref<gchar> jam_text(jam != nullptr ? g_date_time_format_iso8601(jam) : nullptr);
  const Fields fields = copy_fields(
      arena,
      {uint_field("hours", code.hours), uint_field("minutes", code.minutes),
       uint_field("seconds", code.seconds), uint_field("frames", code.frames),
       uint_field("field-count", code.field_count), uint_field("fps-n", code.config.fps_n),
       uint_field("fps-d", code.config.fps_d), uint_field("flags", code.config.flags),
       MetaValue::of_string(jam_text ? arena.copy(jam_text.get()) : "").as("latest-daily-jam")});
  return jam_text ? fields : fields.first(fields.size() - 1);
}

void read_time_code(const MetaFields& fields, GstBuffer* buffer) {
  const TimeCodeFields given = read_time_code_fields(fields);
  Ref<GDateTime> jam;
  if (given.latest_daily_jam != nullptr) {
    jam.reset(g_date_time_new_from_iso8601(given.latest_daily_jam->data, nullptr));
    if (!jam) fields.must_be("latest-daily-jam", "a time with its zone");
  }
  const GstVideoTimeCode code{
      {given.fps_n, given.fps_d, static_cast<GstVideoTimeCodeFlags>(given.flags), jam.get()},
      given.hours,
      given.minutes,
      given.seconds,
      given.frames,
      given.field_count};
  if (!gst_video_time_code_is_valid(&code)) fields.must_be("frames", "a frame at this rate");
  gst_buffer_add_video_time_code_meta(buffer, &code);
}

Fields write_caption(GstMeta* meta, MetaArena& arena, SkippedMetas& /*skipped*/) {
  const auto* caption = reinterpret_cast<const GstVideoCaptionMeta*>(meta);
  return copy_fields(arena, {uint_field("caption-type", caption->caption_type),
                             bytes_field("data", caption->data, caption->size)});
}

void read_caption(const MetaFields& fields, GstBuffer* buffer) {
  const CaptionFields given = read_caption_fields(fields);
  gst_buffer_add_video_caption_meta(buffer, static_cast<GstVideoCaptionType>(given.type),
                                    data_of(given.data), given.data.size());
}

Fields write_crop(GstMeta* meta, MetaArena& arena, SkippedMetas& /*skipped*/) {
  const auto* crop = reinterpret_cast<const GstVideoCropMeta*>(meta);
  return copy_fields(arena, {uint_field("x", crop->x), uint_field("y", crop->y),
                             uint_field("width", crop->width), uint_field("height", crop->height)});
}

void read_crop(const MetaFields& fields, GstBuffer* buffer) {
  const GstVideoMeta* video = gst_buffer_get_video_meta(buffer);
  const MetaRectangle area = read_crop_fields(
      fields, video != nullptr ? PictureSize{video->width, video->height}
                               : PictureSize{limits::kDimension, limits::kDimension});
  GstVideoCropMeta* crop = gst_buffer_add_video_crop_meta(buffer);
  crop->x = area.x;
  crop->y = area.y;
  crop->width = area.width;
  crop->height = area.height;
}

Fields write_user_data(GstMeta* meta, MetaArena& arena, SkippedMetas& /*skipped*/) {
  const auto* sei = reinterpret_cast<const GstVideoSEIUserDataUnregisteredMeta*>(meta);
  return copy_fields(arena, {bytes_field("uuid", sei->uuid, sizeof sei->uuid),
                             bytes_field("data", sei->data, sei->size)});
}

void read_user_data(const MetaFields& fields, GstBuffer* buffer) {
  const UserDataFields given = read_user_data_fields(fields);
  gst_buffer_add_video_sei_user_data_unregistered_meta(buffer, data_of(given.uuid),
                                                       data_of(given.data), given.data.size());
}

}  // namespace

std::span<const MetaCodec> video_meta_codecs() {
  static const std::array<MetaCodec, 5> codecs{{
      {kRegionMetaName, GST_VIDEO_REGION_OF_INTEREST_META_INFO, write_region, read_region},
      {kTimeCodeMetaName, GST_VIDEO_TIME_CODE_META_INFO, write_time_code, read_time_code},
      {kCaptionMetaName, GST_VIDEO_CAPTION_META_INFO, write_caption, read_caption},
      {kCropMetaName, GST_VIDEO_CROP_META_INFO, write_crop, read_crop},
      {kUserDataMetaName, GST_VIDEO_SEI_USER_DATA_UNREGISTERED_META_INFO, write_user_data,
       read_user_data},
  }};
  return codecs;
}

}  // namespace cudaipc::gst
