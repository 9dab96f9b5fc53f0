#include "base/work_queue.hpp"

#include <condition_variable>
#include <deque>

#include "base/log.hpp"
#include "base/process.hpp"
#include "base/time.hpp"
#include "base/time_limits.hpp"

namespace cudaipc {
namespace {

// Runs tasks in order on a thread of its own. The process owns it, and any thread may use it.
class WorkQueue {
 public:
  explicit WorkQueue(const char* thread_name) : thread_name_(thread_name) {}

  void add(std::function<void()> task) noexcept {
    try {
      const std::lock_guard lock(mutex_);
      tasks_.push_back(std::move(task));
      if (running_ || process_is_exiting()) return;
      start_helper_thread(thread_name_, [this] {
        for (bool more = true; more && run_helper_step([&] { more = run_next(); });) {
        }
      });
      running_ = true;
    } catch (const std::exception& error) {
      CUDAIPC_LOG(Thread, Error,
                  std::string("Work for ") + thread_name_ +
                      " waits for the next attempt to start that thread. " + error.what());
    }
  }

  void wait_until_idle(Deadline deadline) {
    std::unique_lock lock(mutex_);
    idle_.wait_until(lock, deadline, [this] { return !running_; });
  }

 private:
  bool run_next() {
    std::unique_lock lock(mutex_);
    if (tasks_.empty()) {
      running_ = false;
      idle_.notify_all();
      return false;
    }
    const auto task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    return true;
  }

  const char* thread_name_;
  std::mutex mutex_;
  std::condition_variable idle_;
  std::deque<std::function<void()>> tasks_;
  bool running_ = false;
};

struct WorkQueues {
  WorkQueue frame_work{"cudaipc-copy"};
  WorkQueue context_waits{"cudaipc-sync"};
  WorkQueue cleanup{"cudaipc-free"};
};

}  // namespace

void run_frame_work(std::function<void()> task) noexcept {
  per_process<WorkQueues>().frame_work.add(std::move(task));
}

void run_context_wait(std::function<void()> task) noexcept {
  per_process<WorkQueues>().context_waits.add(std::move(task));
}

void run_cleanup(std::function<void()> task) noexcept {
  per_process<WorkQueues>().cleanup.add(std::move(task));
}

void wait_for_cleanup() noexcept {
  if (on_helper_thread() || process_is_exiting()) return;
  auto& queues = per_process<WorkQueues>();
  const Deadline deadline = Clock::now() + time_limits::kCleanupWait;
  // Clean-up is last, because the other two queues drop memory as their tasks end.
  for (WorkQueue* queue : {&queues.frame_work, &queues.context_waits, &queues.cleanup}) {
    queue->wait_until_idle(deadline);
  }
}

}  // namespace cudaipc
