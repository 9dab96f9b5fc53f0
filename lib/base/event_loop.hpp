#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/time.hpp"

namespace cudaipc {

// The I/O thread, which serves the sockets and timers of every stream in the process. The streams
// own it together, and any thread may call it. It sleeps while nothing happens.
//
// Handlers run with no lock held and must not block. One may still run just after its Watch has
// gone, so each holds only a weak reference to its owner.
class EventLoop {
  struct State;

 public:
  // A socket's or a timer's registration, which ends with this object. One thread at a time uses
  // it.
  class Watch {
   public:
    Watch() = default;
    Watch(Watch&&) noexcept = default;
    Watch& operator=(Watch&& other) noexcept;
    ~Watch() { cancel(); }

    // A hang-up is always reported.
    void listen_for(bool readable, bool writable);
    void cancel() noexcept;
    explicit operator bool() const noexcept { return state_ != nullptr; }

   private:
    friend class EventLoop;
    std::shared_ptr<State> state_;
    uint64_t id_ = 0;
    int fd_ = -1;
    uint32_t events_ = 0;
  };

  using Handler = std::function<void(bool hung_up)>;

  static std::shared_ptr<EventLoop> shared();
  // Whether the calling thread is a loop's, on which nothing slow may run. The fuzzer clears it
  // while it plays an application there.
  [[nodiscard]] static bool& is_current_thread() noexcept;

  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  // Calls `handler` whenever `fd` is readable. The Watch must go before the fd is closed.
  [[nodiscard]] Watch watch(int fd, Handler handler);
  [[nodiscard]] Watch call_at(Deadline when, std::function<void()> task);
  // The same, for a task that is never cancelled.
  void post(std::function<void()> task, Deadline when = kNoWait);

 private:
  std::shared_ptr<State> state_;
};

}  // namespace cudaipc
