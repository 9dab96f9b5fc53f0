#pragma once

#include <condition_variable>
#include <mutex>

#include "base/time.hpp"

namespace cudaipc {

// Lets threads take turns at a call that blocks, without making any of them miss its deadline.
// Unlike std::timed_mutex, it throws rather than wait in an exit handler. A C handle owns it.
class DeadlineMutex {
 public:
  // Holds the mutex for a scope. It is false if the deadline came first.
  class Lock {
   public:
    Lock(DeadlineMutex& mutex, Deadline deadline) {
      std::unique_lock lock(mutex.state_mutex_);
      while (mutex.locked_) {
        if (Clock::now() >= deadline) return;
        wait_until(mutex.unlocked_, lock, deadline);
      }
      mutex.locked_ = true;
      held_ = &mutex;
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() {
      if (held_ == nullptr) return;
      const std::lock_guard lock(held_->state_mutex_);
      held_->locked_ = false;
      held_->unlocked_.notify_all();
    }
    explicit operator bool() const noexcept { return held_ != nullptr; }

   private:
    DeadlineMutex* held_ = nullptr;
  };

 private:
  std::mutex state_mutex_;
  std::condition_variable unlocked_;
  bool locked_ = false;
};

}  // namespace cudaipc
