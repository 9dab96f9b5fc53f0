#pragma once

#include <memory>

#include "base/process.hpp"
#include "base/work_queue.hpp"

namespace cudaipc {

// What a Publisher, Subscriber or Store holds of the state that it shares with the event loop.
// In a forked child it refuses to be used, and leaves the parent's state alone. Any thread
// may use it.
template <typename Core>
class CoreHandle {
 public:
  explicit CoreHandle(std::shared_ptr<Core> core) : core_(std::move(core)) {}
  CoreHandle(const CoreHandle&) = delete;
  CoreHandle& operator=(const CoreHandle&) = delete;

  ~CoreHandle() {
    if (inherited()) {
      abandon(core_);
      return;
    }
    core_.reset();
    wait_for_cleanup();
  }

  [[nodiscard]] bool inherited() const noexcept { return stamp_.inherited(); }

  Core* operator->() const {
    stamp_.check();
    return core_.get();
  }

  // For what never changes, and for calls that must not throw and have asked inherited().
  [[nodiscard]] Core& unchecked() const noexcept { return *core_; }

 private:
  std::shared_ptr<Core> core_;
  ProcessStamp stamp_;
};

}  // namespace cudaipc
