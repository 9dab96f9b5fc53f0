#pragma once

#include <atomic>

#include "base/time.hpp"
#include "base/time_limits.hpp"

namespace cudaipc {

// Decides whether to wake consumers just before a frame. Waking a thread takes longer than all else
// that a frame needs, so the two are overlapped, but only while frames follow their wake-up
// quickly: a consumer that is woken too early spins for nothing.
//
// PublisherCore owns it. Any thread calls it under the publisher's lock, which
// last_publish_was_fast() does not need.
class EarlyWake {
 public:
  // The producer has been told that there is room for a frame.
  void on_room(Deadline now) { room_given_at_ = now; }

  void on_announced(Deadline now) {
    was_fast_.store(now - room_given_at_ < time_limits::kEarlyWakeLead, std::memory_order_relaxed);
  }

  [[nodiscard]] bool last_publish_was_fast() const {
    return was_fast_.load(std::memory_order_relaxed);
  }

  // Each wake-up delays the frame itself by some microseconds, so only a few consumers get one.
  [[nodiscard]] unsigned consumers_to_wake() const { return last_publish_was_fast() ? 2 : 0; }

 private:
  Deadline room_given_at_;
  std::atomic<bool> was_fast_{false};
};

}  // namespace cudaipc
