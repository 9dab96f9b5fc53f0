#pragma once

#include <gst/gst.h>

#include <initializer_list>
#include <span>

#include "cudaipc/meta/metas.hpp"
#include "format/meta_fields.hpp"
#include "format/meta_value.hpp"

namespace cudaipc::gst {

// How a meta that GStreamer cannot serialise crosses as a structure. Codecs are constants that any
// thread may use. Both functions throw Errc::InvalidArgument for a meta that cannot cross.
struct MetaCodec {
  const char* name;
  const GstMetaInfo* info;
  // Gives the fields, which may point into the meta. Adds to `skipped` for each part left out.
  std::span<const MetaValue> (*write)(GstMeta* meta, MetaArena& arena, SkippedMetas& skipped);
  // Adds the meta to the buffer, or else leaves the buffer as it was.
  void (*read)(const MetaFields& fields, GstBuffer* buffer);
};

// Regions of interest come first, since a frame may have hundreds.
std::span<const MetaCodec> video_meta_codecs();
// As many as the plugin's build has: none without gstreamer-analytics, and no tensors before 1.26.
std::span<const MetaCodec> analytics_meta_codecs();

inline std::span<const MetaValue> copy_fields(MetaArena& arena,
                                              std::initializer_list<MetaValue> fields) {
  return arena.copy(std::span(fields.begin(), fields.size()));
}

}  // namespace cudaipc::gst
