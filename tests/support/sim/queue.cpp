#include "queue.hpp"

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

#include "call.hpp"

namespace cudaipc::sim {
namespace {

// A thread inherits its maker's mask, and the application's signals must not land on ours.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

bool Marker::reached() const {
  return !queue || queue->completed_ >= position;
}

void Marker::wait() const {
  const Marker kept = *this;  // Another thread may change or destroy *this during the wait.
  std::unique_lock lock(driver_mutex(), std::adopt_lock);
  while (!kept.reached()) kept.queue->progressed_.wait(lock);
  lock.release();
}

Marker Queue::submit(std::function<void()> work, std::vector<Marker> after) {
  if (!running_) start_thread();
  tasks_.push_back({.work = std::move(work), .after = std::move(after)});
  ++submitted_;
  has_work_.notify_one();
  return tail();
}

Marker Queue::tail() {
  return {.queue = shared_from_this(), .position = submitted_};
}

void Queue::close() {
  closed_ = true;
  has_work_.notify_one();
}

void Queue::start_thread() {
  const SignalsBlocked blocked;
  std::thread([self = shared_from_this()] { self->run(); }).detach();
  running_ = true;
}

void Queue::run() {
  mark_worker_thread();
  pthread_setname_np(pthread_self(), "cudaipc-sim");
  std::unique_lock lock(driver_mutex());
  while (!closed_ || !tasks_.empty()) {
    if (tasks_.empty()) {
      has_work_.wait(lock);
      continue;
    }
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    for (const Marker& marker : task.after) marker.wait();
    if (task.work) {
      lock.unlock();
      task.work();
      lock.lock();
    }
    ++completed_;
    progressed_.notify_all();
  }
  running_ = false;
}

}  // namespace cudaipc::sim
