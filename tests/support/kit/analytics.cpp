#include "analytics.hpp"

#include <gst/analytics/analytics.h>

#include <array>
#include <sstream>
#include <vector>

namespace cudaipc::kit {
namespace {

const char* label_of(GQuark quark) {
  return quark != 0 ? g_quark_to_string(quark) : "(none)";
}

void describe_entry(GstAnalyticsMtd& entry, std::ostream& text) {
  const GstAnalyticsMtdType kind = gst_analytics_mtd_get_mtd_type(&entry);
  text << gst_analytics_mtd_type_get_name(kind);
  if (kind == gst_analytics_od_mtd_get_mtd_type()) {
    gint x = 0, y = 0, width = 0, height = 0;
    gfloat rotation = 0, confidence = 0;
#if GST_CHECK_VERSION(1, 26, 0)
    gst_analytics_od_mtd_get_oriented_location(&entry, &x, &y, &width, &height, &rotation,
                                               &confidence);
#else
    gst_analytics_od_mtd_get_location(&entry, &x, &y, &width, &height, &confidence);
#endif
    text << ' ' << label_of(gst_analytics_od_mtd_get_obj_type(&entry)) << ' ' << x << ',' << y
         << ' ' << width << 'x' << height << ' ' << rotation << ' ' << confidence;
  } else if (kind == gst_analytics_cls_mtd_get_mtd_type()) {
    for (gsize i = 0; i < gst_analytics_cls_mtd_get_length(&entry); ++i) {
      text << ' ' << label_of(gst_analytics_cls_mtd_get_quark(&entry, i)) << '='
           << gst_analytics_cls_mtd_get_level(&entry, i);
    }
  } else if (kind == gst_analytics_tracking_mtd_get_mtd_type()) {
    guint64 id = 0;
    GstClockTime first_seen = 0, last_seen = 0;
    gboolean lost = FALSE;
    gst_analytics_tracking_mtd_get_info(&entry, &id, &first_seen, &last_seen, &lost);
    text << ' ' << id << ' ' << first_seen << ' ' << last_seen << ' ' << lost;
  }
}

// One line for each entry, which ends with its relations as ">id:type".
void describe_relation_meta(GstAnalyticsRelationMeta* meta, std::ostream& text) {
  const gsize length = gst_analytics_relation_get_length(meta);
  for (guint from = 0; from < length; ++from) {
    GstAnalyticsMtd entry{from, meta};
    describe_entry(entry, text);
    for (guint to = 0; to < length; ++to) {
      const guint type = gst_analytics_relation_meta_get_relation(meta, from, to);
      if (type != 0) text << " >" << to << ':' << type;
    }
    text << '\n';
  }
}

#if GST_CHECK_VERSION(1, 26, 0)
void describe_tensor(const GstTensor& tensor, std::ostream& text) {
  text << label_of(tensor.id) << " type=" << tensor.data_type << " order=" << tensor.dims_order;
  for (gsize i = 0; i < tensor.num_dims; ++i) text << (i == 0 ? ' ' : 'x') << tensor.dims[i];
  std::vector<guchar> bytes(gst_buffer_get_size(tensor.data));
  if (!bytes.empty()) gst_buffer_extract(tensor.data, 0, bytes.data(), bytes.size());
  g_autofree char* sum = g_compute_checksum_for_data(G_CHECKSUM_SHA256, bytes.data(), bytes.size());
  text << ' ' << sum << '\n';
}
#endif

GstStructure* description(const char* kind, const std::ostringstream& text) {
  return gst_structure_new("meta", "kind", G_TYPE_STRING, kind, "text", G_TYPE_STRING,
                           text.str().c_str(), nullptr);
}

}  // namespace

void add_analytics(GstBuffer* buffer, uint32_t number, bool foreign_entry) {
  GstAnalyticsRelationMeta* meta = gst_buffer_add_analytics_relation_meta(buffer);
  GstAnalyticsMtd dog{}, foreign{}, breed{}, track{}, part{};
  const auto relate = [&](const auto& from, GstAnalyticsRelTypes type, const auto& to) {
    gst_analytics_relation_meta_set_relation(meta, type, from.id, to.id);
  };
  gst_analytics_relation_meta_add_od_mtd(meta, g_quark_from_static_string("dog"),
                                         static_cast<gint>(number), -2, 10, 12, 0.75F, &dog);
  if (foreign_entry) {
    static const GstAnalyticsMtdImpl foreign_kind = [] {
      GstAnalyticsMtdImpl kind{};
      kind.name = "stamp-pose";
      return kind;
    }();
    gst_analytics_relation_meta_add_mtd(meta, &foreign_kind, 8, &foreign);
    relate(dog, GST_ANALYTICS_REL_TYPE_RELATE_TO, foreign);
    relate(foreign, GST_ANALYTICS_REL_TYPE_RELATE_TO, dog);
  }
  std::array<GQuark, 2> labels{g_quark_from_static_string("collie"), 0};
  std::array<gfloat, 2> confidences{0.5F, 0.25F};
  gst_analytics_relation_meta_add_cls_mtd(meta, 2, confidences.data(), labels.data(), &breed);
  gst_analytics_relation_meta_add_tracking_mtd(meta, G_MAXUINT64 - 1, 5, &track);
  gst_analytics_tracking_mtd_update_last_seen(&track, number * GST_SECOND);
  if (number % 2 == 1) gst_analytics_tracking_mtd_set_lost(&track);
  gst_analytics_relation_meta_add_od_mtd(meta, 0, 3, 4, 2, 1, 0.125F, &part);
  relate(dog, GST_ANALYTICS_REL_TYPE_RELATE_TO, breed);
  relate(dog, GST_ANALYTICS_REL_TYPE_RELATE_TO, track);
  relate(dog, GST_ANALYTICS_REL_TYPE_CONTAIN, part);
  relate(part, GST_ANALYTICS_REL_TYPE_IS_PART_OF, dog);
}

void add_tensors([[maybe_unused]] GstBuffer* buffer, [[maybe_unused]] uint32_t number,
                 [[maybe_unused]] size_t bytes) {
#if GST_CHECK_VERSION(1, 26, 0)
  const std::array<float, 6> scores{static_cast<float>(number), 1, 2, 3, 4, 5};
  std::array<gsize, 2> dims{2, 3};
  GstBuffer* mask = gst_buffer_new_allocate(nullptr, bytes, nullptr);
  gst_buffer_memset(mask, 0, static_cast<guint8>(number), bytes);
  GstTensor** tensors = g_new(GstTensor*, 2);
  tensors[0] =
      gst_tensor_new_simple(g_quark_from_static_string("scores"), GST_TENSOR_DATA_TYPE_FLOAT32,
                            gst_buffer_new_memdup(scores.data(), sizeof scores),
                            GST_TENSOR_DIM_ORDER_ROW_MAJOR, 2, dims.data());
  tensors[1] = gst_tensor_new_simple(g_quark_from_static_string("mask"), GST_TENSOR_DATA_TYPE_UINT8,
                                     mask, GST_TENSOR_DIM_ORDER_COL_MAJOR, 1, &bytes);
  gst_tensor_meta_set(gst_buffer_add_tensor_meta(buffer), 2, tensors);
#endif
}

GstStructure* describe_analytics(GstMeta* meta) {
  std::ostringstream text;
  if (meta->info->api == GST_ANALYTICS_RELATION_META_API_TYPE) {
    describe_relation_meta(reinterpret_cast<GstAnalyticsRelationMeta*>(meta), text);
    return description("analytics", text);
  }
#if GST_CHECK_VERSION(1, 26, 0)
  if (meta->info->api == GST_TENSOR_META_API_TYPE) {
    const auto* tensors = reinterpret_cast<GstTensorMeta*>(meta);
    for (gsize i = 0; i < tensors->num_tensors; ++i) describe_tensor(*tensors->tensors[i], text);
    return description("tensors", text);
  }
#endif
  return nullptr;
}

}  // namespace cudaipc::kit
