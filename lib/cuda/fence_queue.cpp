#include "cuda/fence_queue.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "base/log.hpp"
#include "base/process.hpp"
#include "base/time.hpp"
#include "base/time_limits.hpp"

namespace cudaipc {

// The thread that polls every queue with fences in it. It polls rather than block in the driver
// so that one stream's long kernel delays no other stream, and it sleeps while there are none. The
// queues own it together, and any thread may call it.
class FencePoller {
 public:
  FencePoller() {
    start_helper_thread("cudaipc-fence", [state = state_] { state->run(); });
  }
  FencePoller(const FencePoller&) = delete;
  FencePoller& operator=(const FencePoller&) = delete;

  ~FencePoller() {
    const std::lock_guard lock(state_->mutex);
    state_->stopped = true;
    state_->changed.notify_one();
  }

  void watch(std::shared_ptr<FenceQueue> queue, FenceQueue::Pace pace) {
    const bool spins = pace == FenceQueue::Pace::Spin;
    std::unique_lock lock(state_->mutex);
    const bool was_idle = state_->queues.empty();
    state_->queues.insert(std::move(queue));
    state_->last_added = Clock::now();
    if (spins) state_->spin_until = state_->last_added + time_limits::kFenceSpin;
    lock.unlock();
    if (was_idle || spins) state_->changed.notify_one();
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    std::set<std::shared_ptr<FenceQueue>> queues;
    Deadline last_added;
    Deadline spin_until;
    bool stopped = false;

    void run() {
      while (wait_for_turn() && run_helper_step([this] { poll_all(); })) {
      }
    }

    bool wait_for_turn() {
      std::unique_lock lock(mutex);
      changed.wait(lock, [this] { return stopped || !queues.empty(); });
      if (stopped) return false;
      const Deadline now = Clock::now();
      if (now >= spin_until) {
        changed.wait_for(lock, std::clamp<Clock::duration>((now - last_added) / 8,
                                                           time_limits::kFenceShortestSleep,
                                                           time_limits::kFenceLongestSleep));
        return true;
      }
      lock.unlock();
      do {
        std::this_thread::yield();
      } while (Clock::now() < now + time_limits::kFenceSpinPause);
      return true;
    }

    void poll_all() {
      std::unique_lock lock(mutex);
      // The copy also keeps the last reference to a queue from going under the lock.
      const std::vector<std::shared_ptr<FenceQueue>> polled(queues.begin(), queues.end());
      lock.unlock();
      for (const auto& queue : polled) queue->poll();
      const std::lock_guard again(mutex);
      for (const auto& queue : polled) {
        if (queue->size() == 0) queues.erase(queue);
      }
    }
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

void FenceQueue::add(Fence fence, Action action) {
  std::unique_lock lock(mutex_);
  if (!poller_) poller_ = shared_per_process<FencePoller>();
  added_.push_back({std::move(fence), std::move(action), std::nullopt});
  ++size_;
  lock.unlock();
  poller_->watch(shared_from_this(), pace_);
}

void FenceQueue::poll() noexcept {
  if (size() == 0) return;
  std::list<Entry> passed;
  if (const std::unique_lock polling(polling_, std::try_to_lock); polling) {
    {
      const std::lock_guard lock(mutex_);
      waiting_.splice(waiting_.end(), added_);
    }
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      const auto entry = next++;
      try {
        if (!entry->fence.has_passed()) continue;
      } catch (const Error& error) {
        // At exit the work may well still run, so its action never does.
        if (process_is_exiting()) continue;
        CUDAIPC_LOG(Cuda, Error,
                    std::string("GPU work behind a fence has failed. ") + error.what());
        entry->failure = error;
      }
      passed.splice(passed.end(), waiting_, entry);
    }
  }
  for (; !passed.empty(); passed.pop_front()) {
    const Entry& entry = passed.front();
    entry.action(entry.failure ? &*entry.failure : nullptr);
    --size_;
  }
}

}  // namespace cudaipc
