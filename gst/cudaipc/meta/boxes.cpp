#include "cudaipc/meta/boxes.hpp"

#include <gst/video/video.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "cudaipc/common/refs.hpp"

namespace cudaipc::gst {
namespace {

std::optional<float> confidence_of(const GstVideoRegionOfInterestMeta& region) {
  for (const GList* param = region.params; param != nullptr; param = param->next) {
    for (const char* key : {"confidence", "score"}) {
      const GValue* given = gst_structure_get_value(static_cast<GstStructure*>(param->data), key);
      if (Value number(G_TYPE_FLOAT); given != nullptr && g_value_transform(given, number.get())) {
        return g_value_get_float(number.get());
      }
    }
  }
  return std::nullopt;
}

auto key_of(const Box& box) {
  return std::tuple(box.x, box.y, box.width, box.height, box.label);
}

}  // namespace

std::vector<Box> unify_boxes(GstBuffer* buffer) {
  std::vector<Box> boxes = detections_of(buffer);
  const size_t detections = boxes.size();
  std::set<decltype(key_of({}))> detected;
  for (const Box& box : boxes) detected.insert(key_of(box));
  gpointer state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta_filtered(
             buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    const auto& region = *reinterpret_cast<GstVideoRegionOfInterestMeta*>(meta);
    // A detection's numbers are ints.
    const auto within = [](guint number) { return std::min<int64_t>(number, G_MAXINT); };
    const Box box{within(region.x), within(region.y),          within(region.w),
                  within(region.h), label_of(region.roi_type), confidence_of(region)};
    if (!detected.contains(key_of(box))) boxes.push_back(box);
  }
  add_detections(buffer, std::span(boxes).subspan(detections));
  return boxes;
}

}  // namespace cudaipc::gst
