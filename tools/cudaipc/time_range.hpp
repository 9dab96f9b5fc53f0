#pragma once

#include <gst/gst.h>

#include <cstdint>

namespace cudaipc::command {

// Measures the time that the buffers on one pad cover. Whoever owns the pipeline owns it. The pad's
// streaming thread writes it, so read it only after the stream has ended.
class TimeRange {
 public:
  // The TimeRange must outlive the pad's streaming.
  void watch(GstPad* pad);

  // In stream time, as durations are. GST_CLOCK_TIME_NONE if no buffer had a time.
  [[nodiscard]] GstClockTime end() const;
  // The same by raw timestamps, which is how Matroska states the length of a file that starts late.
  [[nodiscard]] GstClockTime last_timestamp() const { return last_timestamp_; }

 private:
  static GstPadProbeReturn on_buffer(GstPad* pad, GstPadProbeInfo* info, gpointer self);
  void add(const GstSegment& segment, GstClockTime time, GstClockTime duration);

  uint64_t count_ = 0;
  GstClockTime first_start_ = GST_CLOCK_TIME_NONE;
  GstClockTime last_start_ = 0;
  GstClockTime last_end_ = 0;
  GstClockTime last_timestamp_ = 0;
};

}  // namespace cudaipc::command
