#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "base/error.hpp"
#include "base/export.hpp"
#include "cuda/fence.hpp"

namespace cudaipc {

class FencePoller;

// Runs an action when a fence has passed, without blocking the thread that asked for it.
// Its user makes it with std::make_shared, and it keeps itself alive until its last action has run.
// Any thread may call it.
class CUDAIPC_EXPORT FenceQueue : public std::enable_shared_from_this<FenceQueue> {
 public:
  // Spin spends up to a millisecond of CPU time to notice the moment. Sleep spends none.
  enum class Pace : uint8_t { Spin, Sleep };
  // `failure` is null unless the GPU work failed. No lock is held. It must not throw.
  using Action = std::function<void(const Error* failure)>;

  explicit FenceQueue(Pace pace) : pace_(pace) {}

  // The action runs later, on any thread; never within this call.
  void add(Fence fence, Action action);
  // Runs the actions that are due. The owner may call it to save waiting for the helper thread.
  void poll() noexcept;
  [[nodiscard]] size_t size() const noexcept { return size_.load(); }

 private:
  struct Entry {
    Fence fence;
    Action action;
    std::optional<Error> failure;
  };

  Pace pace_;
  // Two lists, so that add() never waits for a thread that is asking the driver.
  std::mutex mutex_;
  std::list<Entry> added_;
  std::mutex polling_;
  std::list<Entry> waiting_;
  std::atomic<size_t> size_{0};
  std::shared_ptr<FencePoller> poller_;
};

}  // namespace cudaipc
