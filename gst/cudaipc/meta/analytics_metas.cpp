// The codecs of gstreamer-analytics' metas. format/analytics_metas.hpp has the rules for their
// fields.
#include "format/analytics_metas.hpp"

#include <gst/analytics/analytics.h>

#include <array>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "cudaipc/meta/boxes.hpp"
#include "cudaipc/meta/from_tree.hpp"
#include "cudaipc/meta/meta_codec.hpp"
#include "cudaipc/meta/to_tree.hpp"

namespace cudaipc::gst {
namespace {

using Fields = std::span<const MetaValue>;

MetaValue float_value(gfloat number) {
  return MetaValue::of_real(MetaType::Float, number);
}

MetaValue time_value(GstClockTime time) {
  return GST_CLOCK_TIME_IS_VALID(time) ? MetaValue::of_uint64(time) : MetaValue{};
}

MetaValue array_field(const char* key, std::span<const MetaValue> items) {
  return MetaValue::of_items(MetaType::Array, items).as(key);
}

MetaValue write_detection(GstAnalyticsMtd& entry, MetaArena& arena) {
  DetectionFields box;
#if GST_CHECK_VERSION(1, 26, 0)
  gst_analytics_od_mtd_get_oriented_location(&entry, &box.x, &box.y, &box.width, &box.height,
                                             &box.rotation, &box.confidence);
#else
  gst_analytics_od_mtd_get_location(&entry, &box.x, &box.y, &box.width, &box.height,
                                    &box.confidence);
#endif
  return MetaValue::of_structure(
      DetectionFields::kName,
      copy_fields(arena, {quark_to_tree(gst_analytics_od_mtd_get_obj_type(&entry)).as("label"),
                          MetaValue::of_int(box.x).as("x"), MetaValue::of_int(box.y).as("y"),
                          MetaValue::of_int(box.width).as("width"),
                          MetaValue::of_int(box.height).as("height"),
                          float_value(box.rotation).as("rotation"),
                          float_value(box.confidence).as("confidence")}));
}

MetaValue write_classification(GstAnalyticsMtd& entry, MetaArena& arena) {
  const std::span<MetaValue> labels = arena.values(gst_analytics_cls_mtd_get_length(&entry));
  const std::span<MetaValue> confidences = arena.values(labels.size());
  for (size_t i = 0; i < labels.size(); ++i) {
    // An array cannot hold a NULL string, so a class with no label gets an empty one.
    const GQuark label = gst_analytics_cls_mtd_get_quark(&entry, i);
    labels[i] = label != 0 ? quark_to_tree(label) : MetaValue::of_string("");
    confidences[i] = float_value(gst_analytics_cls_mtd_get_level(&entry, i));
  }
  return MetaValue::of_structure(
      ClassificationFields::kName,
      copy_fields(arena, {array_field("labels", labels), array_field("confidences", confidences)}));
}

MetaValue write_tracking(GstAnalyticsMtd& entry, MetaArena& arena) {
  TrackingFields track;
  gboolean lost = FALSE;
  gst_analytics_tracking_mtd_get_info(&entry, &track.id, &track.first_seen, &track.last_seen,
                                      &lost);
  return MetaValue::of_structure(
      TrackingFields::kName, copy_fields(arena, {MetaValue::of_uint64(track.id).as("id"),
                                                 time_value(track.first_seen).as("first-seen"),
                                                 time_value(track.last_seen).as("last-seen"),
                                                 MetaValue::of_boolean(lost != FALSE).as("lost")}));
}

// Nothing for an entry of another kind, whose bytes may hold pointers.
std::optional<MetaValue> write_entry(GstAnalyticsMtd& entry, MetaArena& arena) {
  const GstAnalyticsMtdType kind = gst_analytics_mtd_get_mtd_type(&entry);
  if (kind == gst_analytics_od_mtd_get_mtd_type()) return write_detection(entry, arena);
  if (kind == gst_analytics_cls_mtd_get_mtd_type()) return write_classification(entry, arena);
  if (kind == gst_analytics_tracking_mtd_get_mtd_type()) return write_tracking(entry, arena);
  return std::nullopt;
}

// `positions` has the place of each entry among those that cross.
std::vector<MetaValue> write_relations(GstAnalyticsRelationMeta* meta,
                                       std::span<const std::optional<uint32_t>> positions,
                                       MetaArena& arena) {
  constexpr size_t kMostThatFit =
      limits::kMetaBytes / sizeof "[relation, from=(uint)0, to=(uint)0]";
  std::vector<MetaValue> relations;
  for (guint from = 0; from < positions.size(); ++from) {
    gpointer state = nullptr;
    GstAnalyticsMtd to{};
    while (positions[from] &&
           gst_analytics_relation_meta_get_direct_related(
               meta, from, GST_ANALYTICS_REL_TYPE_ANY, GST_ANALYTICS_MTD_TYPE_ANY, &state, &to)) {
      const uint32_t type = gst_analytics_relation_meta_get_relation(meta, from, to.id);
      if (type == 0 || to.id >= positions.size() || !positions[to.id]) continue;
      if (relations.size() == kMostThatFit) throw_cannot_cross("so many relations");
      relations.push_back(MetaValue::of_structure(
          "relation", copy_fields(arena, {MetaValue::of_uint(*positions[from]).as("from"),
                                          MetaValue::of_uint(*positions[to.id]).as("to"),
                                          MetaValue::of_uint(type).as("type")})));
    }
  }
  return relations;
}

Fields write_analytics(GstMeta* base, MetaArena& arena, SkippedMetas& skipped) {
  auto* meta = reinterpret_cast<GstAnalyticsRelationMeta*>(base);
  const size_t length = gst_analytics_relation_get_length(meta);
  if (length > kMaxAnalyticsEntries) {
    throw_cannot_cross("more than " + std::to_string(kMaxAnalyticsEntries) + " entries");
  }
  const std::span<MetaValue> entries = arena.values(length);
  std::vector<std::optional<uint32_t>> positions(length);
  uint32_t count = 0;
  for (guint id = 0; id < length; ++id) {
    GstAnalyticsMtd entry{id, meta};
    if (const auto written = write_entry(entry, arena)) {
      positions[id] = count;
      entries[count++] = *written;
      continue;
    }
    ++skipped.count;
    skipped.warnings[kRelationMetaName] =
        "Left out an entry of a GstAnalyticsRelationMeta, of the kind " +
        printable(gst_analytics_mtd_type_get_name(gst_analytics_mtd_get_mtd_type(&entry))) +
        ". Only detections, classifications and tracking cross: put the rest in a custom meta";
  }
  return copy_fields(
      arena, {array_field("entries", entries.first(count)),
              array_field("relations", arena.copy(write_relations(meta, positions, arena)))});
}

void add_entry(GstAnalyticsRelationMeta* meta, const DetectionFields& box) {
  GstAnalyticsMtd added{};
#if GST_CHECK_VERSION(1, 26, 0)
  gst_analytics_relation_meta_add_oriented_od_mtd(meta, quark_from_tree(box.label), box.x, box.y,
                                                  box.width, box.height, box.rotation,
                                                  box.confidence, &added);
#else
  if (box.rotation != 0) throw Error(Errc::InvalidArgument, "A rotated box needs GStreamer 1.26");
  gst_analytics_relation_meta_add_od_mtd(meta, quark_from_tree(box.label), box.x, box.y, box.width,
                                         box.height, box.confidence, &added);
#endif
}

void add_entry(GstAnalyticsRelationMeta* meta, ClassificationFields& classes) {
  std::vector<GQuark> labels;
  labels.reserve(classes.labels.size());
  for (const MetaValue& label : classes.labels) {
    labels.push_back(label.count > 0 ? quark_from_tree(&label) : 0);
  }
  GstAnalyticsMtd added{};
  gst_analytics_relation_meta_add_cls_mtd(meta, labels.size(), classes.confidences.data(),
                                          labels.data(), &added);
}

void add_entry(GstAnalyticsRelationMeta* meta, const TrackingFields& track) {
  GstAnalyticsMtd added{};
  gst_analytics_relation_meta_add_tracking_mtd(meta, track.id, track.first_seen, &added);
  gst_analytics_tracking_mtd_update_last_seen(&added, track.last_seen);
  if (track.lost) gst_analytics_tracking_mtd_set_lost(&added);
}

// Gives the buffer's own if it has one.
GstAnalyticsRelationMeta* add_relation_meta(GstBuffer* buffer, size_t entries) {
  // GStreamer grows both sizes by what they were at first, so neither may be 0.
  constexpr size_t kUsualEntryBytes = 64;
  const size_t room = std::max<size_t>(entries, 8);
  GstAnalyticsRelationMetaInitParams sizes{room, room * kUsualEntryBytes};
  GstAnalyticsRelationMeta* meta = gst_buffer_add_analytics_relation_meta_full(buffer, &sizes);
  if (gst_analytics_relation_get_length(meta) > 0) return meta;
  // Or a pool would keep it, emptied, for frames that have none.
  auto* base = reinterpret_cast<GstMeta*>(meta);
  base->flags = static_cast<GstMetaFlags>(base->flags & ~GST_META_FLAG_POOLED);
  return meta;
}

void read_analytics(const MetaFields& fields, GstBuffer* buffer) {
  AnalyticsFields given = read_analytics_fields(fields);
  GstAnalyticsRelationMeta* meta = add_relation_meta(buffer, given.entries.size());
  // An overlay adds results to a frame that may have entries of its own.
  const auto first = static_cast<uint32_t>(gst_analytics_relation_get_length(meta));
  if (first + given.entries.size() > kMaxAnalyticsEntries) {
    throw Error(Errc::InvalidArgument, "The frame has too many entries already");
  }
  try {
    for (auto& entry : given.entries) std::visit([&](auto& kind) { add_entry(meta, kind); }, entry);
  } catch (...) {
    if (first == 0) gst_buffer_remove_meta(buffer, reinterpret_cast<GstMeta*>(meta));
    throw;
  }
  for (const RelationFields& relation : given.relations) {
    gst_analytics_relation_meta_set_relation(meta, static_cast<GstAnalyticsRelTypes>(relation.type),
                                             first + relation.from, first + relation.to);
  }
}

#if GST_CHECK_VERSION(1, 26, 0)

#if GST_CHECK_VERSION(1, 28, 0)
constexpr uint32_t kLastTensorType = GST_TENSOR_DATA_TYPE_FLOAT8E5M2FNUZ;
static_assert(kLastTensorType == 21, "format/analytics_metas.cpp lists the types in their order");
#else
constexpr uint32_t kLastTensorType = GST_TENSOR_DATA_TYPE_BFLOAT16;
#endif

// This comes before any copy, since a model may attach megabytes to every frame.
void require_small_and_on_the_host(std::span<GstTensor*> tensors) {
  size_t bytes = 0;
  for (const GstTensor* tensor : tensors) {
    if (tensor->data == nullptr) throw_cannot_cross("a tensor with no data");
    bytes += gst_buffer_get_size(tensor->data);
    for (guint i = 0; i < gst_buffer_n_memory(tensor->data); ++i) {
      if (!gst_memory_is_type(gst_buffer_peek_memory(tensor->data, i), GST_ALLOCATOR_SYSMEM)) {
        throw Error(Errc::InvalidArgument,
                    "Its tensors are not in system memory: decode them before the sink");
      }
    }
  }
  constexpr size_t kLimit = limits::kMetaBytes / 2;  // As text, bytes double.
  if (bytes >= kLimit) {
    throw Error(Errc::InvalidArgument, "Its tensors take " + std::to_string(bytes) +
                                           " bytes, and a frame's must take under " +
                                           std::to_string(kLimit >> 10) +
                                           " KiB: decode them before the sink");
  }
}

MetaValue write_tensor(const GstTensor& tensor, MetaArena& arena) {
  const std::string_view type = tensor_type_name(tensor.data_type);
  if (type.empty() || tensor.layout != GST_TENSOR_LAYOUT_CONTIGUOUS) {
    throw_cannot_cross("a tensor that is not a dense array of numbers");
  }
  const std::span<MetaValue> dims = arena.values(tensor.num_dims);
  for (size_t i = 0; i < dims.size(); ++i) dims[i] = MetaValue::of_uint64(tensor.dims[i]);
  const bool row_major = tensor.dims_order == GST_TENSOR_DIM_ORDER_ROW_MAJOR;
  return MetaValue::of_structure(
      "tensor",
      copy_fields(arena, {quark_to_tree(tensor.id).as("id"), MetaValue::of_string(type).as("type"),
                          array_field("dims", dims),
                          MetaValue::of_string(row_major ? kRowMajor : kColumnMajor).as("order"),
                          to_tree(tensor.data, arena).as("data")}));
}

// They cross all or none, because a decoder may know them by their positions.
Fields write_tensors(GstMeta* base, MetaArena& arena, SkippedMetas& /*skipped*/) {
  const auto* meta = reinterpret_cast<const GstTensorMeta*>(base);
  const std::span tensors(meta->tensors, meta->num_tensors);
  require_small_and_on_the_host(tensors);
  const std::span<MetaValue> written = arena.values(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) written[i] = write_tensor(*tensors[i], arena);
  const Fields fields = copy_fields(arena, {array_field("tensors", written)});
  // What a source would refuse is refused here, where the warning reaches whoever can mend it.
  read_tensor_meta_fields({MetaValue::of_structure(kTensorMetaName, fields), MetaRole::Source,
                           MetaPath{nullptr, kTensorMetaName}});
  return fields;
}

void read_tensors(const MetaFields& fields, GstBuffer* buffer) {
  const std::vector<TensorFields> given = read_tensor_meta_fields(fields);
  if (std::ranges::any_of(given,
                          [](const auto& tensor) { return tensor.type > kLastTensorType; })) {
    throw Error(Errc::InvalidArgument, "A tensor's type needs a newer GStreamer");
  }
  // In some versions, gst_buffer_add_tensor_meta() would give the one that the buffer already has.
  auto* meta =
      reinterpret_cast<GstTensorMeta*>(gst_buffer_add_meta(buffer, GST_TENSOR_META_INFO, nullptr));
  meta->tensors = g_new(GstTensor*, given.size());
  for (const TensorFields& from : given) {
    GstTensor* tensor = meta->tensors[meta->num_tensors++] = gst_tensor_alloc(from.dims.size());
    tensor->id = quark_from_tree(from.id);
    tensor->layout = GST_TENSOR_LAYOUT_CONTIGUOUS;
    tensor->data_type = static_cast<GstTensorDataType>(from.type);
    tensor->data = buffer_from_bytes(from.data).release();
    tensor->dims_order =
        from.column_major ? GST_TENSOR_DIM_ORDER_COL_MAJOR : GST_TENSOR_DIM_ORDER_ROW_MAJOR;
    std::ranges::copy(from.dims, &tensor->dims[0]);
  }
}

#endif

}  // namespace

std::span<const MetaCodec> analytics_meta_codecs() {
  static const std::array codecs{
      MetaCodec{kRelationMetaName, GST_ANALYTICS_RELATION_META_INFO, write_analytics,
                read_analytics},
#if GST_CHECK_VERSION(1, 26, 0)
      MetaCodec{kTensorMetaName, GST_TENSOR_META_INFO, write_tensors, read_tensors},
#endif
  };
  return codecs;
}

std::vector<Box> detections_of(GstBuffer* buffer) {
  std::vector<Box> boxes;
  GstAnalyticsRelationMeta* meta = gst_buffer_get_analytics_relation_meta(buffer);
  const size_t length = meta != nullptr ? gst_analytics_relation_get_length(meta) : 0;
  for (guint id = 0; id < length; ++id) {
    GstAnalyticsMtd entry{id, meta};
    if (gst_analytics_mtd_get_mtd_type(&entry) != gst_analytics_od_mtd_get_mtd_type()) continue;
    DetectionFields box;
    gst_analytics_od_mtd_get_location(&entry, &box.x, &box.y, &box.width, &box.height,
                                      &box.confidence);
    // A detection always has a confidence, so 1 stands for none.
    boxes.push_back({box.x, box.y, box.width, box.height,
                     label_of(gst_analytics_od_mtd_get_obj_type(&entry)),
                     box.confidence < 1 ? std::optional(box.confidence) : std::nullopt});
  }
  return boxes;
}

void add_detections(GstBuffer* buffer, std::span<const Box> boxes) {
  if (boxes.empty()) return;
  GstAnalyticsRelationMeta* meta =
      add_relation_meta(buffer, std::min(boxes.size(), kMaxAnalyticsEntries));
  for (const Box& box : boxes) {
    if (gst_analytics_relation_get_length(meta) >= kMaxAnalyticsEntries) return;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is the text of a quark.
    const GQuark label = box.label.empty() ? 0 : g_quark_try_string(box.label.data());
    GstAnalyticsMtd added{};
    gst_analytics_relation_meta_add_od_mtd(meta, label, static_cast<gint>(box.x),
                                           static_cast<gint>(box.y), static_cast<gint>(box.width),
                                           static_cast<gint>(box.height),
                                           box.confidence.value_or(1), &added);
  }
}

}  // namespace cudaipc::gst
