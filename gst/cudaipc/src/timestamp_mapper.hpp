#pragma once

#include <cstdint>
#include <optional>

#include "wire/stream.hpp"

namespace cudaipc::gst {

// Chooses the timestamps of a source with timestamps=clock. A frame keeps the instant that its
// producer gave it wherever it can. But timestamps are never negative, and they rise until the
// running time starts again, although a frame may be older than the pipeline or come from a new
// producer. It reads no clock. A SourceStream owns it, and only the streaming thread calls it.
// All times are in nanoseconds.
class TimestampMapper {
 public:
  struct FrameTimes {
    uint64_t clock_time = kNone;  // On CLOCK_MONOTONIC. A frame without one is due now.
    uint64_t duration = kNone;
    bool after_drop = false;
  };

  // Read these while the element plays, so that its base time is right.
  struct PipelineTimes {
    uint64_t now = 0;               // On CLOCK_MONOTONIC.
    std::optional<int64_t> origin;  // As ClockMap::origin() gives it.
    uint64_t base_time = 0;         // It grows by the length of each pause.
  };

  explicit TimestampMapper(Delivery delivery) : delivery_(delivery) {}

  // The running time for the next frame.
  uint64_t next(const FrameTimes& frame, const PipelineTimes& pipeline);

  // Whether the last result was the first, or the first since the running time started again.
  [[nodiscard]] bool has_just_begun() const { return count_ == 1; }

 private:
  [[nodiscard]] uint64_t step_for_overdue(const FrameTimes& frame, uint64_t distance, int64_t due,
                                          int64_t now) const;

  Delivery delivery_;
  uint64_t base_time_ = 0;
  int64_t paused_for_ = 0;  // Since the last frame that could keep its own time.
  int64_t last_now_ = 0;
  uint64_t count_ = 0;
  uint64_t last_clock_time_ = 0;
  uint64_t last_distance_ = 0;
  uint64_t last_timestamp_ = 0;
};

}  // namespace cudaipc::gst
