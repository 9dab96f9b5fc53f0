#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "base/time.hpp"

namespace cudaipc {

// Lets threads wait for a change to something that its lock does not guard: note count(), look, and
// then wait beyond that count. Both sides own it together, and any thread may call it.
class EventCount {
 public:
  void raise() {
    const std::lock_guard lock(mutex_);
    ++count_;
    changed_.notify_all();
  }

  [[nodiscard]] uint64_t count() {
    const std::lock_guard lock(mutex_);
    return count_;
  }

  // False at `deadline`.
  bool wait_beyond(uint64_t seen, Deadline deadline) {
    std::unique_lock lock(mutex_);
    while (count_ == seen && Clock::now() < deadline) wait_until(changed_, lock, deadline);
    return count_ != seen;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t count_ = 0;
};

}  // namespace cudaipc
