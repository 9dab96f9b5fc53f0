#pragma once

#include <gst/gst.h>

#include "format/frame_info.hpp"

namespace cudaipc::gst {

// Says which frame of which stream a buffer came from. A source adds it, filters copy it, and an
// overlay or a sink reads it. It never crosses as a meta.
struct FrameIdMeta {
  GstMeta meta;
  FrameId id;
  uint64_t clock_time;
  gint width;  // This and `height` are those of the picture as it was received.
  gint height;
};

const GstMetaInfo* frame_id_meta_info();

// The buffer must be writable.
FrameIdMeta* add_frame_id(GstBuffer* buffer);
// Null if it has none.
FrameIdMeta* find_frame_id(GstBuffer* buffer);

}  // namespace cudaipc::gst
