#pragma once

#include <gst/video/video.h>

namespace cudaipc::tools {

// The range and matrix in the sequence parameter set of H.264 or H.265, which is in the codec_data
// of `caps` or else in `first_buffer`. Both are unknown for other codecs, and if they are not
// stated.
GstVideoColorimetry coded_colorimetry(const GstCaps* caps, GstBuffer* first_buffer);

}  // namespace cudaipc::tools
