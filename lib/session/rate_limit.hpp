#pragma once

#include <cstdint>
#include <optional>

namespace cudaipc {

// Picks frames for max-rate by their own times, so the choice does not depend on how fast the
// producer runs. One connection owns it, and calls it under its lock.
class RateLimit {
 public:
  explicit RateLimit(uint64_t interval_ns) : interval_(interval_ns) {}

  bool admits(uint64_t time) {
    if (interval_ == 0) return true;
    // Timestamps are rounded: 30 frames a second are not quite 1/30 s apart.
    const uint64_t slack = interval_ / 64;
    if (interval_start_ && time + slack >= *interval_start_ &&
        time + slack - *interval_start_ < interval_)
      return false;
    // Intervals follow one another exactly, unless the stream has paused or jumped back.
    const bool is_regular =
        interval_start_ && time >= *interval_start_ && (time - *interval_start_) / 2 < interval_;
    interval_start_ = is_regular ? *interval_start_ + interval_ : time;
    return true;
  }

 private:
  uint64_t interval_;
  std::optional<uint64_t> interval_start_;  // When the last admitted frame's interval began.
};

}  // namespace cudaipc
