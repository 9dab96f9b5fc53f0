#pragma once

#include <mutex>
#include <optional>

#include "base/time.hpp"
#include "base/time_limits.hpp"

namespace cudaipc {

// Lets producers that close one after another share one grace period, so that a frozen consumer
// delays a process with twelve cameras no longer than one with a single camera. A consumer that was
// already overdue throughout an earlier producer's wait has had its time.
//
// The process owns one, and any thread may call it.
class CloseGrace {
 public:
  // Consumers that have been overdue since this time or earlier need not be waited for.
  std::optional<Deadline> spent_since(Deadline now) {
    const std::lock_guard lock(mutex_);
    if (now - last_close_ > time_limits::kClosingTogether) spent_since_.reset();
    return spent_since_;
  }

  // A producer began to wait at `began`, and goes on at `now` although a consumer is not done.
  void record_abandoned(Deadline began, Deadline now) {
    const std::lock_guard lock(mutex_);
    if (now - began >= time_limits::kCloseGrace) spent_since_ = began;
    last_close_ = now;
  }

 private:
  std::mutex mutex_;
  std::optional<Deadline> spent_since_;
  Deadline last_close_;
};

}  // namespace cudaipc
