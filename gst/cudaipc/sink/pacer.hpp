#pragma once

#include <gst/base/gstbasesink.h>

#include "cudaipc/common/clock_map.hpp"
#include "cudaipc/sink/frame_schedule.hpp"

namespace cudaipc::gst {

// Applies a FrameSchedule to a sink: it reads the sink's clock and settings, and does the waiting.
// A SinkStream owns it, and only the streaming thread calls it. Any `running_time` may be
// GST_CLOCK_TIME_NONE.
class Pacer {
 public:
  explicit Pacer(GstBaseSink* sink) : sink_(sink) {}

  // The sink has waited for consumers, and the frame at `running_time` is due now.
  void start_from(GstClockTime running_time);
  // Waits until the frame is due, if the sink syncs. Call it with the preroll lock held.
  GstFlowReturn wait(GstBuffer* buffer, GstClockTime running_time);
  void reset() { schedule_.reset(); }

  // When the frame is to be shown, on CLOCK_MONOTONIC, or GST_CLOCK_TIME_NONE.
  GstClockTime clock_time(GstClockTime running_time);

 private:
  GstBaseSink* sink_;
  FrameSchedule schedule_;
  ClockMap clock_;
};

}  // namespace cudaipc::gst
