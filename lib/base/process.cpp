#include "base/process.hpp"

#include <pthread.h>

#include <csignal>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/time.hpp"
#include "base/time_limits.hpp"

namespace cudaipc {
namespace {

std::atomic<unsigned> generation{0};
std::atomic<bool> exiting{false};
std::atomic<int> running_steps{0};
thread_local bool is_helper = false;
thread_local bool runs_exit_handlers = false;

[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] {
  ++generation;
  running_steps = 0;
});

void pause_helpers() {
  runs_exit_handlers = true;
  exiting = true;
  // A step that is stuck in the driver must not keep the process from ending.
  const Deadline deadline = Clock::now() + time_limits::kHelpersAtExit;
  while (running_steps > (is_helper ? 1 : 0) && Clock::now() < deadline) {
    std::this_thread::sleep_for(time_limits::kHelpersAtExitPoll);
  }
}

// Blocks all signals on the calling thread for a scope, so that a thread started in it gets none.
class AllSignalsBlocked {
 public:
  AllSignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  AllSignalsBlocked(const AllSignalsBlocked&) = delete;
  AllSignalsBlocked& operator=(const AllSignalsBlocked&) = delete;
  ~AllSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

unsigned fork_generation() noexcept {
  return generation.load(std::memory_order_relaxed);
}

void ProcessStamp::check() const {
  if (!inherited()) return;
  throw Error(Errc::Forked,
              "This object was made before a fork and belongs to the parent process. Make a new "
              "one in the child, and start children with spawn or exec rather than fork.");
}

bool process_is_exiting() noexcept {
  return exiting;
}

void refuse_to_wait_at_exit() {
  if (!exiting || !runs_exit_handlers) return;
  throw Error(Errc::Closed,
              "The process is exiting, so this call cannot wait. Make it before exit(), or before "
              "main() returns.");
}

bool on_helper_thread() noexcept {
  return is_helper;
}

void pause_helpers_at_exit() {
  (void)std::atexit(pause_helpers);
}

bool run_helper_step(const std::function<void()>& step) noexcept {
  ++running_steps;
  const bool allowed = !exiting;
  try {
    if (allowed) step();
  } catch (const std::exception& error) {
    // Steps report their own errors. What is left is a failure to allocate while doing so, and
    // the other streams on this thread must go on.
    CUDAIPC_LOG(Thread, Error, std::string("A step of a helper thread failed. ") + error.what());
  } catch (...) {
    CUDAIPC_LOG(Thread, Error, "A step of a helper thread failed with an unknown exception.");
  }
  --running_steps;
  return allowed;
}

void start_helper_thread(const char* name, std::function<void()> body) {
  static std::once_flag registered;
  std::call_once(registered, pause_helpers_at_exit);
  const AllSignalsBlocked inherited_by_the_thread;
  try {
    std::thread([name, body = std::move(body)] {
      is_helper = true;
      pthread_setname_np(pthread_self(), name);
      body();
    }).detach();
  } catch (const std::system_error& error) {
    throw system_error("start a thread", error.code().value());
  }
}

}  // namespace cudaipc
