#pragma once

#include <string>

#include "cudaipc/host_frame.hpp"

namespace cudaipc::command {

// The bytes of a PNG file that shows the frame with square pixels.
std::string encode_png(const HostFrame& frame);

}  // namespace cudaipc::command
