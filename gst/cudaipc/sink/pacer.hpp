#pragma once

#include <gst/base/gstbasesink.h>

namespace cudaipc::gst {

// Moves a sink's timeline back by the time that it spent waiting for consumers, so that
// the frames which became late meanwhile keep their pace. For the streaming thread alone.
class Pacer {
 public:
  // The frame at `running_time` is due now.
  void start_from(GstBaseSink* sink, GstClockTime running_time);
  // Waits for the frame's turn, if the sink syncs.
  GstFlowReturn wait(GstBaseSink* sink, GstBuffer* buffer, GstClockTime running_time);
  void reset() { delay_ = 0; }

  [[nodiscard]] GstClockTime delay() const { return delay_; }

 private:
  GstClockTime delay_ = 0;
  GstClockTime last_running_time_ = 0;
  GstClockTime shortest_step_ = GST_CLOCK_TIME_NONE;
  bool upstream_is_live_ = false;
};

}  // namespace cudaipc::gst
