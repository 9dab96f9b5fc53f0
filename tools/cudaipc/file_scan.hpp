#pragma once

#include <gst/gst.h>

#include <cstdint>

#include "common/terminal.hpp"
#include "cudaipc/commands.hpp"

namespace cudaipc::command {

// What reading a file through without decoding it tells about its video. 0 means unknown. It is
// a plain value.
struct FileScan {
  // The count of coded frames. Some are never shown, so the decoder may give fewer.
  uint64_t frames = 0;
  // Where the video should end in stream time, if the container can be trusted to say.
  GstClockTime stated_end = 0;
};

// Returns an empty result once there are more frames than `budget` could hold, at a stop
// signal, and at an error, which decoding will meet and explain.
FileScan scan_file(const ServeOptions& options, uint64_t budget, const tools::StopSignals& signals);

// Whether so much is missing that rounding and a last frame's length cannot be the cause.
bool is_far_short(GstClockTime end, GstClockTime stated_end);

}  // namespace cudaipc::command
