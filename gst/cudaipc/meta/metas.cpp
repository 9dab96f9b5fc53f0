#include "cudaipc/meta/metas.hpp"

#include <gst/video/video.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <string>

#include "base/byte_codec.hpp"
#include "base/error.hpp"
#include "base/limits.hpp"
#include "cudaipc/common/refs.hpp"
#include "cudaipc/meta/peer_text.hpp"
#include "cudaipc/meta/plain_data.hpp"
#include "format/meta_records.hpp"

namespace cudaipc::gst {
namespace {

constexpr size_t kMaxAdoptedNames = 256;  // A GType can never be unregistered.
constexpr size_t kMaxNameBytes = 128;
constexpr size_t kUuidBytes = 16;

bool describes_memory(GType api) {
  static const GQuark memory = g_quark_from_static_string(GST_META_TAG_MEMORY_STR);
  static const GQuark reference = g_quark_from_static_string(GST_META_TAG_MEMORY_REFERENCE_STR);
  return api == GST_VIDEO_META_API_TYPE || gst_meta_api_type_has_tag(api, memory) ||
         gst_meta_api_type_has_tag(api, reference);
}

void set_uint(GstStructure* fields, const char* name, guint number) {
  gst_structure_set(fields, name, G_TYPE_UINT, number, nullptr);
}

bool get_uint(const GstStructure* fields, const char* name, guint& number) {
  const auto found = integer_field(fields, name, 0, G_MAXUINT);
  if (found) number = static_cast<guint>(*found);
  return found.has_value();
}

bool set_bytes(GstStructure* fields, const char* name, const guint8* data, size_t size) {
  if (size == 0) return false;
  const Ref<GstBuffer> buffer(gst_buffer_new_memdup(data, size));
  gst_structure_set(fields, name, GST_TYPE_BUFFER, buffer.get(), nullptr);
  return true;
}

std::vector<guint8> get_bytes(const GstStructure* fields, const char* name) {
  const GValue* value = gst_structure_get_value(fields, name);
  if (value == nullptr || !GST_VALUE_HOLDS_BUFFER(value)) return {};
  GstBuffer* buffer = gst_value_get_buffer(value);
  std::vector<guint8> bytes(gst_buffer_get_size(buffer));
  if (!bytes.empty()) gst_buffer_extract(buffer, 0, bytes.data(), bytes.size());
  return bytes;
}

struct Rectangle {
  guint x = 0;
  guint y = 0;
  guint width = 0;
  guint height = 0;

  void write(GstStructure* fields) const {
    set_uint(fields, "x", x);
    set_uint(fields, "y", y);
    set_uint(fields, "width", width);
    set_uint(fields, "height", height);
  }

  bool read(const GstStructure* fields) {
    return get_uint(fields, "x", x) && get_uint(fields, "y", y) &&
           get_uint(fields, "width", width) && get_uint(fields, "height", height);
  }
};

bool write_region(const GstMeta* meta, GstStructure* fields) {
  const auto* region = reinterpret_cast<const GstVideoRegionOfInterestMeta*>(meta);
  const char* type = g_quark_to_string(region->roi_type);
  if (type != nullptr && !g_utf8_validate(type, -1, nullptr)) return false;
  gst_structure_set(fields, "type", G_TYPE_STRING, type, "id", G_TYPE_INT, region->id, "parent-id",
                    G_TYPE_INT, region->parent_id, nullptr);
  Rectangle{region->x, region->y, region->w, region->h}.write(fields);
  Value params(GST_TYPE_ARRAY);
  for (const GList* item = region->params; item != nullptr; item = item->next) {
    Value param(GST_TYPE_STRUCTURE);
    gst_value_set_structure(param.get(), static_cast<const GstStructure*>(item->data));
    gst_value_array_append_value(params.get(), param.get());
  }
  if (region->params != nullptr) gst_structure_set_value(fields, "params", params.get());
  return true;
}

bool read_region(const GstStructure* fields, GstBuffer* buffer) {
  Rectangle area;
  if (!area.read(fields)) return false;
  const GValue* params = gst_structure_get_value(fields, "params");
  if (params != nullptr && !GST_VALUE_HOLDS_ARRAY(params)) return false;
  const guint count = params != nullptr ? gst_value_array_get_size(params) : 0;
  if (count > kMaxFields) return false;
  for (guint i = 0; i < count; ++i) {
    if (!GST_VALUE_HOLDS_STRUCTURE(gst_value_array_get_value(params, i))) return false;
  }
  auto* region = gst_buffer_add_video_region_of_interest_meta(
      buffer, gst_structure_get_string(fields, "type"), area.x, area.y, area.width, area.height);
  region->id =
      static_cast<gint>(integer_field(fields, "id", G_MININT, G_MAXINT).value_or(region->id));
  region->parent_id = static_cast<gint>(
      integer_field(fields, "parent-id", G_MININT, G_MAXINT).value_or(region->parent_id));
  for (guint i = 0; i < count; ++i) {
    gst_video_region_of_interest_meta_add_param(
        region, gst_structure_copy(gst_value_get_structure(gst_value_array_get_value(params, i))));
  }
  return true;
}

bool write_time_code(const GstMeta* meta, GstStructure* fields) {
  const GstVideoTimeCode& code = reinterpret_cast<const GstVideoTimeCodeMeta*>(meta)->tc;
  set_uint(fields, "hours", code.hours);
  set_uint(fields, "minutes", code.minutes);
  set_uint(fields, "seconds", code.seconds);
  set_uint(fields, "frames", code.frames);
  set_uint(fields, "field-count", code.field_count);
  set_uint(fields, "fps-n", code.config.fps_n);
  set_uint(fields, "fps-d", code.config.fps_d);
  set_uint(fields, "flags", code.config.flags);
  if (code.config.latest_daily_jam != nullptr) {
    const Ref<gchar> jam(g_date_time_format_iso8601(code.config.latest_daily_jam));
    gst_structure_set(fields, "latest-daily-jam", G_TYPE_STRING, jam.get(), nullptr);
  }
  return true;
}

bool read_time_code(const GstStructure* fields, GstBuffer* buffer) {
  constexpr guint kKnownFlags =
      GST_VIDEO_TIME_CODE_FLAGS_DROP_FRAME | GST_VIDEO_TIME_CODE_FLAGS_INTERLACED;
  GstVideoTimeCode code{};
  guint flags = 0;
  get_uint(fields, "flags", flags);
  get_uint(fields, "field-count", code.field_count);
  if (!get_uint(fields, "hours", code.hours) || !get_uint(fields, "minutes", code.minutes) ||
      !get_uint(fields, "seconds", code.seconds) || !get_uint(fields, "frames", code.frames) ||
      !get_uint(fields, "fps-n", code.config.fps_n) ||
      !get_uint(fields, "fps-d", code.config.fps_d) || code.config.fps_n > G_MAXINT ||
      code.config.fps_d > G_MAXINT || code.config.fps_d == 0 || code.field_count > 2 ||
      (flags & ~kKnownFlags) != 0) {
    return false;
  }
  code.config.flags = static_cast<GstVideoTimeCodeFlags>(flags);
  Ref<GDateTime> jam;
  if (const char* text = gst_structure_get_string(fields, "latest-daily-jam")) {
    jam.reset(g_date_time_new_from_iso8601(text, nullptr));
    if (!jam) return false;
  }
  code.config.latest_daily_jam = jam.get();
  return gst_video_time_code_is_valid(&code) &&
         gst_buffer_add_video_time_code_meta(buffer, &code) != nullptr;
}

bool write_caption(const GstMeta* meta, GstStructure* fields) {
  const auto* caption = reinterpret_cast<const GstVideoCaptionMeta*>(meta);
  set_uint(fields, "caption-type", caption->caption_type);
  return set_bytes(fields, "data", caption->data, caption->size);
}

bool read_caption(const GstStructure* fields, GstBuffer* buffer) {
  const auto type = integer_field(fields, "caption-type", GST_VIDEO_CAPTION_TYPE_CEA608_RAW,
                                  GST_VIDEO_CAPTION_TYPE_CEA708_CDP);
  const std::vector<guint8> data = get_bytes(fields, "data");
  return type && !data.empty() &&
         gst_buffer_add_video_caption_meta(buffer, static_cast<GstVideoCaptionType>(*type),
                                           data.data(), data.size()) != nullptr;
}

bool write_crop(const GstMeta* meta, GstStructure* fields) {
  const auto* crop = reinterpret_cast<const GstVideoCropMeta*>(meta);
  Rectangle{crop->x, crop->y, crop->width, crop->height}.write(fields);
  return true;
}

bool read_crop(const GstStructure* fields, GstBuffer* buffer) {
  Rectangle area;
  if (!area.read(fields)) return false;
  // Elements downstream read the pixels of this rectangle without checking it.
  const GstVideoMeta* video = gst_buffer_get_video_meta(buffer);
  if (uint64_t{area.x} + area.width > (video != nullptr ? video->width : limits::kDimension) ||
      uint64_t{area.y} + area.height > (video != nullptr ? video->height : limits::kDimension)) {
    return false;
  }
  GstVideoCropMeta* crop = gst_buffer_add_video_crop_meta(buffer);
  crop->x = area.x;
  crop->y = area.y;
  crop->width = area.width;
  crop->height = area.height;
  return true;
}

bool write_user_data(const GstMeta* meta, GstStructure* fields) {
  const auto* sei = reinterpret_cast<const GstVideoSEIUserDataUnregisteredMeta*>(meta);
  return set_bytes(fields, "uuid", sei->uuid, kUuidBytes) &&
         set_bytes(fields, "data", sei->data, sei->size);
}

bool read_user_data(const GstStructure* fields, GstBuffer* buffer) {
  std::vector<guint8> uuid = get_bytes(fields, "uuid");
  std::vector<guint8> data = get_bytes(fields, "data");
  return uuid.size() == kUuidBytes && !data.empty() &&
         gst_buffer_add_video_sei_user_data_unregistered_meta(buffer, uuid.data(), data.data(),
                                                              data.size()) != nullptr;
}

// A meta that GStreamer cannot serialise, and that travels as a structure's text.
// python/cudaipc/_builtin_metas.py refuses what `read` would.
struct TextCodec {
  const GstMetaInfo* info;
  bool (*write)(const GstMeta*, GstStructure*);
  bool (*read)(const GstStructure*, GstBuffer*);
};

const TextCodec* text_codec(const GstMetaInfo* info) {
  static const std::array<TextCodec, 5> codecs{{
      {GST_VIDEO_REGION_OF_INTEREST_META_INFO, write_region, read_region},
      {GST_VIDEO_TIME_CODE_META_INFO, write_time_code, read_time_code},
      {GST_VIDEO_CAPTION_META_INFO, write_caption, read_caption},
      {GST_VIDEO_CROP_META_INFO, write_crop, read_crop},
      {GST_VIDEO_SEI_USER_DATA_UNREGISTERED_META_INFO, write_user_data, read_user_data},
  }};
  const auto found = std::ranges::find(codecs, info, &TextCodec::info);
  return found != codecs.end() ? &*found : nullptr;
}

bool append_structure(const GstMeta* meta, const GstStructure* fields, Bytes& out) {
  const auto text = write_structure(fields);
  if (text) append_structure_meta(out, g_type_name(meta->info->type), *text);
  return text.has_value();
}

bool append_meta(GstMeta* meta, const TextCodec* codec, Bytes& out) {
  if (codec != nullptr) {
    const Ref<GstStructure> fields(gst_structure_new_empty(g_type_name(meta->info->type)));
    return codec->write(meta, fields.get()) && append_structure(meta, fields.get(), out);
  }
  if (gst_meta_info_is_custom(meta->info)) {  // The same record as GStreamer's, but vetted first.
    return append_structure(
        meta, gst_custom_meta_get_structure(reinterpret_cast<GstCustomMeta*>(meta)), out);
  }
  if (meta->info->serialize_func == nullptr) return false;
  const Ref<GByteArray> record(g_byte_array_new());
  if (!gst_meta_serialize_simple(meta, record.get())) return false;
  const auto bytes = std::as_bytes(std::span(record->data, record->len));
  out.insert(out.end(), bytes.begin(), bytes.end());
  return true;
}

// Types are registered on first use, so a free name may still be one that a library will need.
// python/cudaipc/_metas.py refuses the same names.
bool is_reserved(std::string_view name) {
  constexpr std::array kLibraries{"GstVideo", "GstAudio", "GstAnalytics", "GstCuda",
                                  "GstGL",    "GstNet",   "GstRTP",       "GstTensor"};
  if (std::ranges::any_of(kLibraries,
                          [&](const char* prefix) { return name.starts_with(prefix); })) {
    return true;
  }
  const bool like_glib = name[0] == 'G' && g_ascii_isupper(name[1]) && g_ascii_islower(name[2]);
  return (like_glib || name.starts_with("Gst")) && !name.ends_with("Meta");
}

bool is_free_type_name(const std::string& name) {
  const auto allowed = [](char c) {
    return g_ascii_isalnum(c) || c == '-' || c == '_' || c == '+';
  };
  return name.size() >= 3 && name.size() <= kMaxNameBytes && g_ascii_isalpha(name[0]) &&
         std::ranges::all_of(name, allowed) && !is_reserved(name) &&
         g_type_from_name(name.c_str()) == G_TYPE_INVALID &&
         g_type_from_name((name + "-api").c_str()) == G_TYPE_INVALID;
}

// Finds the meta called `name`. If there is none and `adopt` is set, registers a custom one.
// GStreamer publishes a custom meta before it marks it as custom, so look-ups take the lock too.
const GstMetaInfo* find_meta(const std::string& name, bool adopt) {
  static std::mutex mutex;
  static size_t adopted = 0;
  const std::lock_guard lock(mutex);
  const GstMetaInfo* info = gst_meta_get_info(name.c_str());
  if (info != nullptr || !adopt || adopted == kMaxAdoptedNames || !is_free_type_name(name))
    return info;
  ++adopted;
  std::array<const gchar*, 1> no_tags{};
  return gst_meta_register_custom(name.c_str(), no_tags.data(), nullptr, nullptr, nullptr);
}

void register_stock_metas() {
  static std::once_flag once;
  std::call_once(once, [] {
    text_codec(nullptr);
    gst_ancillary_meta_get_info();
    gst_parent_buffer_meta_get_info();
    gst_protection_meta_get_info();
    gst_reference_timestamp_meta_get_info();
  });
}

bool read_custom(const char* name, const GstStructure* fields, GstBuffer* buffer) {
  GstCustomMeta* meta = gst_buffer_add_custom_meta(buffer, name);
  if (meta == nullptr) return false;
  for (gint i = 0; i < gst_structure_n_fields(fields); ++i) {
    const char* key = gst_structure_nth_field_name(fields, i);
    gst_structure_set_value(gst_custom_meta_get_structure(meta), key,
                            gst_structure_get_value(fields, key));
  }
  return true;
}

// Two times, the caps and, since 1.28, perhaps a structure. GStreamer would parse the text
// unchecked.
bool read_reference_timestamp(const MetaRecord& record, GstBuffer* buffer) {
  constexpr size_t kTimesBytes = 2 * sizeof(uint64_t);
  const auto payload = record.payload;
  if (record.version != 0 || payload.size() <= kTimesBytes || payload.back() != std::byte{0})
    return false;
  std::array<uint64_t, 2> times{};
  ByteReader{payload}(times);
  const GstClockTime time = GUINT64_FROM_LE(times[0]);
  const GstClockTime duration = GUINT64_FROM_LE(times[1]);
  const std::string_view texts(reinterpret_cast<const char*>(payload.data()) + kTimesBytes,
                               payload.size() - kTimesBytes - 1);
  const size_t caps_end = texts.find('\0');
  const Ref<GstCaps> reference = parse_caps(texts.substr(0, caps_end));
  if (!reference || !GST_CLOCK_TIME_IS_VALID(time)) return false;
  [[maybe_unused]] GstReferenceTimestampMeta* meta =
      gst_buffer_add_reference_timestamp_meta(buffer, reference.get(), time, duration);
#if GST_CHECK_VERSION(1, 28, 0)
  if (caps_end != std::string_view::npos)
    meta->info = parse_structure(texts.substr(caps_end + 1)).release();
#endif
  return true;
}

// The same meta from a peer that can publish only text.
bool read_reference_timestamp(const GstStructure* fields, GstBuffer* buffer) {
  const auto time_in = [&](const char* name) -> GstClockTime {
    GstClockTime time = GST_CLOCK_TIME_NONE;
    if (gst_structure_get_uint64(fields, name, &time) != FALSE) return time;
    const auto narrower = integer_field(fields, name, 0, G_MAXINT64);
    return narrower ? static_cast<GstClockTime>(*narrower) : GST_CLOCK_TIME_NONE;
  };
  const char* text = gst_structure_get_string(fields, "reference");
  const Ref<GstCaps> reference = text != nullptr ? parse_caps(text) : nullptr;
  const GstClockTime time = time_in("timestamp");
  return reference && GST_CLOCK_TIME_IS_VALID(time) &&
         gst_buffer_add_reference_timestamp_meta(buffer, reference.get(), time,
                                                 time_in("duration")) != nullptr;
}

bool read_record(const MetaRecord& record, GstBuffer* buffer) {
  const std::string name(record.name);
  const auto text = record.version == 0 ? record.structure_text() : std::nullopt;
  const Ref<GstStructure> fields = text ? parse_structure(*text) : nullptr;
  const GstMetaInfo* info =
      find_meta(name, fields && gst_structure_has_name(fields.get(), name.c_str()));
  // An audio meta lays out memory too, though it has no tag that says so.
  if (info == nullptr || describes_memory(info->api) || name == "GstAudioMeta") return false;
  if (const TextCodec* codec = text_codec(info)) return fields && codec->read(fields.get(), buffer);
  if (gst_meta_info_is_custom(info))
    return fields && read_custom(name.c_str(), fields.get(), buffer);
  if (text && !fields) return false;
  if (info == GST_REFERENCE_TIMESTAMP_META_INFO) {
    return fields ? read_reference_timestamp(fields.get(), buffer)
                  : read_reference_timestamp(record, buffer);
  }
  guint32 consumed = 0;
  return gst_meta_deserialize(buffer, reinterpret_cast<const guint8*>(record.whole.data()),
                              record.whole.size(), &consumed) != nullptr;
}

}  // namespace

unsigned write_metas(GstBuffer* buffer, Bytes& out) {
  unsigned skipped = 0;
  // A stock source stops at the first record that it does not know, so our own go last.
  for (const bool ours : {false, true}) {
    bool any_ours = false;
    gpointer state = nullptr;
    while (GstMeta* meta = gst_buffer_iterate_meta(buffer, &state)) {
      if (describes_memory(meta->info->api)) continue;
      const TextCodec* codec = text_codec(meta->info);
      any_ours |= codec != nullptr;
      if ((codec != nullptr) != ours) continue;
      const size_t size_before = out.size();
      if (!append_meta(meta, codec, out) || out.size() > limits::kMetaBytes) {
        out.resize(size_before);
        ++skipped;
      }
    }
    if (!any_ours) break;
  }
  return skipped;
}

unsigned read_metas(std::span<const std::byte> metas, GstBuffer* buffer) {
  if (metas.empty()) return 0;
  if (metas.size() > limits::kMetaBytes) return 1;
  std::vector<MetaRecord> records;
  try {
    records = split_metas(metas);
  } catch (const Error&) {
    return 1;  // With the framing broken, there is no telling how many there were.
  }
  register_stock_metas();
  unsigned skipped = 0;
  for (const MetaRecord& record : records) {
    if (!read_record(record, buffer)) ++skipped;
  }
  return skipped;
}

}  // namespace cudaipc::gst
