// Takes the place of analytics_metas.cpp in a build without gstreamer-analytics.
#include "cudaipc/meta/meta_codec.hpp"

namespace cudaipc::gst {

std::span<const MetaCodec> analytics_meta_codecs() {
  return {};
}

}  // namespace cudaipc::gst
