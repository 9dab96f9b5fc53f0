#include "base/event_loop.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace cudaipc {
namespace {

constexpr uint64_t kWakeId = 0;
constexpr uint32_t kHangUp = EPOLLRDHUP | EPOLLHUP | EPOLLERR;

thread_local bool is_io_thread = false;

}  // namespace

struct EventLoop::State {
  Fd epoll;
  Fd wake;
  std::atomic<bool> stopped{false};

  std::mutex mutex;
  uint64_t next_id = kWakeId + 1;
  std::unordered_map<uint64_t, std::shared_ptr<Handler>> handlers;
  // A cancelled timer stays here until it is due, but its handler is gone.
  std::multimap<Deadline, uint64_t> timers;

  uint64_t add(Handler handler) {
    const std::lock_guard lock(mutex);
    handlers.emplace(next_id, std::make_shared<Handler>(std::move(handler)));
    return next_id++;
  }

  std::shared_ptr<Handler> remove(uint64_t id) {
    const std::lock_guard lock(mutex);
    auto node = handlers.extract(id);
    return node ? std::move(node.mapped()) : nullptr;
  }

  std::shared_ptr<Handler> find(uint64_t id) {
    const std::lock_guard lock(mutex);
    const auto found = handlers.find(id);
    return found == handlers.end() ? nullptr : found->second;
  }

  uint64_t schedule(Deadline when, std::function<void()> task) {
    const uint64_t id = add([task = std::move(task)](bool) { task(); });
    {
      const std::lock_guard lock(mutex);
      timers.emplace(when, id);
    }
    eventfd_write(wake.get(), 1);
    return id;
  }

  int milliseconds_to_next_timer() {
    const std::lock_guard lock(mutex);
    while (!timers.empty() && !handlers.contains(timers.begin()->second)) {
      timers.erase(timers.begin());
    }
    if (timers.empty()) return -1;
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(timers.begin()->first - Clock::now());
    return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
  }

  std::vector<uint64_t> take_due_timers() {
    const std::lock_guard lock(mutex);
    std::vector<uint64_t> due;
    const auto end = timers.upper_bound(Clock::now());
    for (auto timer = timers.begin(); timer != end; ++timer) due.push_back(timer->second);
    timers.erase(timers.begin(), end);
    return due;
  }

  void run() {
    is_io_thread = true;
    std::array<epoll_event, 64> events{};
    while (!stopped && !process_is_exiting()) {
      const int count =
          epoll_wait(epoll.get(), events.data(), events.size(), milliseconds_to_next_timer());
      for (const auto& event : std::span(events).first(static_cast<size_t>(std::max(count, 0)))) {
        if (event.data.u64 == kWakeId) {
          eventfd_t ignored = 0;
          eventfd_read(wake.get(), &ignored);
          continue;
        }
        run_helper_step([&] {
          if (const auto handler = find(event.data.u64)) (*handler)((event.events & kHangUp) != 0);
        });
      }
      for (const uint64_t id : take_due_timers()) {
        run_helper_step([&] {
          if (const auto handler = remove(id)) (*handler)(false);
        });
      }
    }
  }
};

EventLoop::Watch& EventLoop::Watch::operator=(Watch&& other) noexcept {
  if (this != &other) {
    cancel();
    state_ = std::move(other.state_);
    id_ = other.id_;
    fd_ = other.fd_;
    events_ = other.events_;
  }
  return *this;
}

void EventLoop::Watch::listen_for(bool readable, bool writable) {
  const uint32_t events = kHangUp | (readable ? EPOLLIN : 0U) | (writable ? EPOLLOUT : 0U);
  if (!state_ || events == events_) return;
  events_ = events;
  epoll_event event{.events = events, .data = {.u64 = id_}};
  epoll_ctl(state_->epoll.get(), EPOLL_CTL_MOD, fd_, &event);
}

void EventLoop::Watch::cancel() noexcept {
  const auto state = std::move(state_);
  if (!state) return;
  if (fd_ >= 0) epoll_ctl(state->epoll.get(), EPOLL_CTL_DEL, fd_, nullptr);
  state->remove(id_);
}

std::shared_ptr<EventLoop> EventLoop::shared() {
  return shared_per_process<EventLoop>();
}

bool& EventLoop::is_current_thread() noexcept {
  return is_io_thread;
}

EventLoop::EventLoop() : state_(std::make_shared<State>()) {
  state_->epoll = Fd(epoll_create1(EPOLL_CLOEXEC));
  if (state_->epoll) state_->wake = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  epoll_event event{.events = EPOLLIN, .data = {.u64 = kWakeId}};
  if (!state_->wake ||
      epoll_ctl(state_->epoll.get(), EPOLL_CTL_ADD, state_->wake.get(), &event) != 0) {
    throw system_error("start the event loop", errno);
  }
  start_helper_thread("cudaipc-io", [state = state_] { state->run(); });
}

EventLoop::~EventLoop() {
  // The thread is not joined: the last reference may go within one of its own handlers.
  state_->stopped = true;
  eventfd_write(state_->wake.get(), 1);
}

EventLoop::Watch EventLoop::watch(int fd, Handler handler) {
  Watch watch;
  watch.id_ = state_->add(std::move(handler));
  watch.state_ = state_;
  watch.fd_ = fd;
  watch.events_ = kHangUp | EPOLLIN;
  epoll_event event{.events = watch.events_, .data = {.u64 = watch.id_}};
  if (epoll_ctl(state_->epoll.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
    throw system_error("watch a socket", errno);
  }
  return watch;
}

EventLoop::Watch EventLoop::call_at(Deadline when, std::function<void()> task) {
  Watch watch;
  watch.id_ = state_->schedule(when, std::move(task));
  watch.state_ = state_;
  return watch;
}

void EventLoop::post(std::function<void()> task, Deadline when) {
  state_->schedule(when, std::move(task));
}

}  // namespace cudaipc
