#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "base/export.hpp"
#include "format/meta_fields.hpp"

// The fields of gstreamer-analytics' metas, under the same rules as builtin_metas.hpp. Every result
// is a local value that points into the tree, and every label is a String or null.
namespace cudaipc {

inline constexpr const char* kRelationMetaName = "GstAnalyticsRelationMeta";
inline constexpr const char* kTensorMetaName = "GstTensorMeta";

// GStreamer keeps a byte for every pair of entries, so these take 4 MiB.
inline constexpr size_t kMaxAnalyticsEntries = 2048;

struct DetectionFields {
  static constexpr const char* kName = "detection";

  const MetaValue* label = nullptr;
  int32_t x = 0;
  int32_t y = 0;
  int32_t width = 0;
  int32_t height = 0;
  float rotation = 0;  // In radians.
  float confidence = 0;
};

struct ClassificationFields {
  static constexpr const char* kName = "classification";

  std::span<const MetaValue> labels;
  std::vector<float> confidences;  // One for each label.
};

struct TrackingFields {
  static constexpr const char* kName = "tracking";

  uint64_t id = 0;
  uint64_t first_seen = 0;
  uint64_t last_seen = 0;
  bool lost = false;
};

struct RelationFields {
  uint32_t from = 0;  // Both are positions among the entries.
  uint32_t to = 0;
  uint32_t type = 0;  // GstAnalyticsRelTypes, which are flags.
};

struct AnalyticsFields {
  std::vector<std::variant<DetectionFields, ClassificationFields, TrackingFields>> entries;
  std::vector<RelationFields> relations;
};

struct TensorFields {
  const MetaValue* id = nullptr;
  uint32_t type = 0;  // A GstTensorDataType.
  std::vector<size_t> dims;
  bool column_major = false;
  std::span<const std::byte> data;
};

inline constexpr std::string_view kRowMajor = "row-major";
inline constexpr std::string_view kColumnMajor = "column-major";

// Empty for a GstTensorDataType that cannot cross.
CUDAIPC_EXPORT std::string_view tensor_type_name(uint32_t type);

// Both throw Errc::InvalidArgument.
CUDAIPC_EXPORT AnalyticsFields read_analytics_fields(const MetaFields& fields);
CUDAIPC_EXPORT std::vector<TensorFields> read_tensor_meta_fields(const MetaFields& fields);

}  // namespace cudaipc
