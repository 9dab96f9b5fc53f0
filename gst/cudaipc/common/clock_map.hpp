#pragma once

#include <gst/gst.h>

#include <cstdint>
#include <optional>

#include "cudaipc/common/refs.hpp"
#include "wire/stream.hpp"

// Between an element's running time and CLOCK_MONOTONIC, which all processes share.
namespace cudaipc::gst {

class ClockMap {
 public:
  // The monotonic time at which the element's running time was 0. Nothing while it has no clock.
  std::optional<int64_t> origin(GstElement* element);

 private:
  Ref<GstClock> monotonic_clock_;  // The last one that was found to be CLOCK_MONOTONIC itself.
};

// A consumer's timestamps under timestamps=clock. They are never negative, and fall only with the
// running time, although a frame may be older than the pipeline, or come from a new producer.
class TimestampMapper {
 public:
  explicit TimestampMapper(Delivery delivery) : delivery_(delivery) {}

  // Call it while the element plays, so that its base time is right.
  GstClockTime next(GstElement* element, const FrameInfo& frame, bool after_drop);

  // Whether the last time was the first, or the first since the running time started again.
  [[nodiscard]] bool has_just_begun() const { return count_ == 1; }

 private:
  Delivery delivery_;
  ClockMap clock_;
  GstClockTime base_time_ = 0;
  int64_t paused_for_ = 0;  // Since the last frame that could keep its own time.
  int64_t last_now_ = 0;
  uint64_t count_ = 0;
  uint64_t last_clock_time_ = 0;
  uint64_t last_distance_ = 0;
  GstClockTime last_ = 0;
};

}  // namespace cudaipc::gst
