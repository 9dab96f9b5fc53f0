#include "base/background.hpp"

#include <chrono>
#include <condition_variable>
#include <deque>

#include "base/process.hpp"

namespace cudaipc {
namespace {

struct Background {
  std::mutex mutex;
  std::condition_variable idle;
  std::deque<std::function<void()>> tasks;
  bool running = false;

  bool run_next() {
    std::unique_lock lock(mutex);
    if (tasks.empty()) {
      running = false;
      idle.notify_all();
      return false;
    }
    const auto task = std::move(tasks.front());
    tasks.pop_front();
    lock.unlock();
    task();
    return true;
  }

  void run() {
    for (bool more = true; more && run_helper_step([&] { more = run_next(); });) {
    }
  }
};

}  // namespace

void run_in_background(std::function<void()> task) noexcept {
  try {
    auto& background = per_process<Background>();
    const std::lock_guard lock(background.mutex);
    background.tasks.push_back(std::move(task));
    if (background.running || process_is_exiting()) return;
    start_helper_thread("cudaipc-free", [&background] { background.run(); });
    background.running = true;
  } catch (...) {  // NOLINT(bugprone-empty-catch)
    // With no thread to be had, the task waits in the queue for the next attempt.
  }
}

void await_cleanup() noexcept {
  if (on_helper_thread() || process_is_exiting()) return;
  auto& background = per_process<Background>();
  std::unique_lock lock(background.mutex);
  background.idle.wait_for(lock, std::chrono::milliseconds(300),
                           [&] { return !background.running; });
}

}  // namespace cudaipc
