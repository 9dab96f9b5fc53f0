#pragma once

#include <gst/video/video.h>

#include <optional>

namespace cudaipc::tools {

// The range and matrix in the sequence parameter set of H.264 or H.265, which is in the codec_data
// of `caps` or else in `first_buffer`, which may be null. Nothing if there is no such set.
std::optional<GstVideoColorimetry> coded_colorimetry(const GstCaps* caps, GstBuffer* first_buffer);

}  // namespace cudaipc::tools
