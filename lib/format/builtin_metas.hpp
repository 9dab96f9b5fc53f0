#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/export.hpp"
#include "format/meta_fields.hpp"
#include "format/meta_records.hpp"

// The fields of GStreamer's own metas, which cross as structures. A source makes each meta from
// what its read function gives, and a publisher calls the same function to refuse a wrong one. The
// results point into the tree. All throw Errc::InvalidArgument.
namespace cudaipc {

inline constexpr const char* kRegionMetaName = "GstVideoRegionOfInterestMeta";
inline constexpr const char* kCropMetaName = "GstVideoCropMeta";
inline constexpr const char* kCaptionMetaName = "GstVideoCaptionMeta";
inline constexpr const char* kUserDataMetaName = "GstVideoSEIUserDataUnregisteredMeta";
inline constexpr const char* kTimeCodeMetaName = "GstVideoTimeCodeMeta";
inline constexpr const char* kReferenceTimestampMetaName = "GstReferenceTimestampMeta";

struct PictureSize {
  uint32_t width = 0;
  uint32_t height = 0;
};

struct MetaRectangle {
  uint32_t x = 0;
  uint32_t y = 0;
  uint32_t width = 0;
  uint32_t height = 0;
};

struct RegionFields {
  MetaRectangle area;
  const MetaValue* type = nullptr;  // A String.
  std::optional<int32_t> id;
  std::optional<int32_t> parent_id;
  std::span<const MetaValue> params;  // Structures.
};

struct CaptionFields {
  uint32_t type = 0;
  std::span<const std::byte> data;
};

struct UserDataFields {
  std::span<const std::byte> uuid;  // 16 bytes.
  std::span<const std::byte> data;
};

// A source must still ask GStreamer whether it is valid, because the rates that it knows vary.
struct TimeCodeFields {
  uint32_t hours = 0;
  uint32_t minutes = 0;
  uint32_t seconds = 0;
  uint32_t frames = 0;
  uint32_t field_count = 0;
  uint32_t flags = 0;
  uint32_t fps_n = 0;
  uint32_t fps_d = 0;
  const MetaValue* latest_daily_jam = nullptr;  // A String.
};

struct ReferenceTimestampFields {
  std::string_view reference;  // Caps.
  uint64_t timestamp = 0;
  uint64_t duration = UINT64_MAX;
  std::string_view info;  // A structure, which GStreamer has had since 1.28.
};

CUDAIPC_EXPORT RegionFields read_region_fields(const MetaFields& fields);
CUDAIPC_EXPORT MetaRectangle read_crop_fields(const MetaFields& fields, PictureSize picture);
CUDAIPC_EXPORT CaptionFields read_caption_fields(const MetaFields& fields);
CUDAIPC_EXPORT UserDataFields read_user_data_fields(const MetaFields& fields);
CUDAIPC_EXPORT TimeCodeFields read_time_code_fields(const MetaFields& fields);
CUDAIPC_EXPORT ReferenceTimestampFields read_reference_timestamp_fields(const MetaFields& fields);

// The same meta as GStreamer itself serialises it. Nothing if the record is malformed.
CUDAIPC_EXPORT std::optional<ReferenceTimestampFields> read_reference_timestamp_record(
    const MetaRecord& record);

// Calls the read function for the meta called `name`. False if that is no built-in meta.
bool check_builtin_meta(std::string_view name, const MetaFields& fields, PictureSize picture);

}  // namespace cudaipc
