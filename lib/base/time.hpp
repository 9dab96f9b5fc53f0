#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "base/process.hpp"

namespace cudaipc {

using Clock = std::chrono::steady_clock;  // CLOCK_MONOTONIC
using Deadline = Clock::time_point;

inline constexpr Deadline kForever = Deadline::max();
inline constexpr Deadline kNoWait = Deadline{};

// How a blocking call ended.
enum class Wait : uint8_t { Done, TimedOut, Interrupted };

inline uint64_t monotonic_ns() {
  return static_cast<uint64_t>(std::chrono::nanoseconds(Clock::now().time_since_epoch()).count());
}

// How many nanoseconds this process's time namespace adds to the machine's CLOCK_MONOTONIC.
int64_t monotonic_clock_offset();

// A negative time means no limit.
inline Deadline deadline_after_ms(int64_t milliseconds) {
  constexpr int64_t kCentury = 100LL * 365 * 24 * 3600 * 1000;
  if (milliseconds < 0 || milliseconds > kCentury) return kForever;
  return Clock::now() + std::chrono::milliseconds(milliseconds);
}

inline void wait_until(std::condition_variable& signal, std::unique_lock<std::mutex>& lock,
                       Deadline deadline) {
  refuse_to_wait_at_exit();
  if (deadline == kForever) {
    signal.wait(lock);
  } else {
    signal.wait_until(lock, deadline);
  }
}

}  // namespace cudaipc
