#pragma once

#include <cstdint>
#include <optional>

namespace cudaipc {

// Picks frames for max-rate by their own times, so the choice does not depend on how fast the
// producer runs.
class RateLimit {
 public:
  explicit RateLimit(uint64_t interval_ns) : interval_(interval_ns) {}

  bool admits(uint64_t time) {
    if (interval_ == 0) return true;
    // Timestamps are rounded: 30 frames a second are not quite 1/30 s apart.
    const uint64_t slack = interval_ / 64;
    if (turn_ && time + slack >= *turn_ && time + slack - *turn_ < interval_) return false;
    // Turns keep their rhythm, unless the stream has paused or jumped back.
    const bool in_rhythm = turn_ && time >= *turn_ && (time - *turn_) / 2 < interval_;
    turn_ = in_rhythm ? *turn_ + interval_ : time;
    return true;
  }

 private:
  uint64_t interval_;
  std::optional<uint64_t> turn_;  // When the last admitted frame's turn began.
};

}  // namespace cudaipc
