#pragma once

#include <string>

#include "format/video_format.hpp"
#include "frame/frame.hpp"

namespace cudaipc::command {

// A frame's pixels, copied to the host. It is a plain value.
struct HostFrame {
  VideoFormat format;
  Bytes pixels;  // In format.host_layout().
};

HostFrame download(const Frame& frame);

// The picture as 8-bit RGB with no padding, stretched to `width`.
Bytes to_rgb(const HostFrame& frame, uint32_t width);

// Joins the stream at `address` for just long enough to copy its current frame.
HostFrame fetch_first_frame(const std::string& address, int64_t timeout_ms);

}  // namespace cudaipc::command
