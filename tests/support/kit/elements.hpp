#pragma once

#include <gst/gst.h>

namespace cudaipc::kit {

constexpr char kRawVideoCaps[] = "video/x-raw(memory:CUDAMemory); video/x-raw";

GType stamp_src_get_type();
GType stamp_sink_get_type();

}  // namespace cudaipc::kit
