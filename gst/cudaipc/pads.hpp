#pragma once

#include <gst/gst.h>

namespace cudaipc::gst {

inline bool is_flushing(GstPad* pad) {
  GST_OBJECT_LOCK(pad);
  const bool flushing = GST_PAD_IS_FLUSHING(pad);
  GST_OBJECT_UNLOCK(pad);
  return flushing;
}

}  // namespace cudaipc::gst
