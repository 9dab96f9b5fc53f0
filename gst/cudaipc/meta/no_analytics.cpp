// Takes the place of analytics_metas.cpp in a build without gstreamer-analytics.
#include "cudaipc/meta/boxes.hpp"
#include "cudaipc/meta/meta_codec.hpp"

namespace cudaipc::gst {

std::span<const MetaCodec> analytics_meta_codecs() {
  return {};
}

std::vector<Box> detections_of(GstBuffer* /*buffer*/) {
  return {};
}

void add_detections(GstBuffer* /*buffer*/, std::span<const Box> /*boxes*/) {}

}  // namespace cudaipc::gst
