#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "base/event_loop.hpp"
#include "session/consumer/inspect.hpp"

namespace cudaipc {

// Finds out why a subscriber gets no frames. Twice in each time-out it looks whether any has come,
// and if not it asks the producer for a report, which only a frozen one fails to give. So it needs
// no heartbeat, and works with producers of any version.
//
// A Subscriber that has a stall time-out owns it. It runs on the I/O thread, and any thread may
// call it. Its lock comes after the subscriber's.
class StallWatch : public std::enable_shared_from_this<StallWatch> {
 public:
  enum class Verdict : uint8_t { None, Quiet, Frozen };

  StallWatch(Address address, Clock::duration timeout, std::function<void()> on_verdict)
      : address_(std::move(address)), step_(timeout / 2), on_verdict_(std::move(on_verdict)) {}

  // It does nothing while it runs, or once it has been stopped.
  void start();
  void stop();

  void on_greeted(bool is_stock);
  void on_frame();
  // Quiet comes once until the next frame, and Frozen for as long as that lasts.
  Verdict take_verdict();

 private:
  void schedule();
  void look();
  Verdict judge();
  void ask();

  const Address address_;
  const Clock::duration step_;
  const std::function<void()> on_verdict_;
  const std::shared_ptr<EventLoop> loop_ = EventLoop::shared();

  std::mutex mutex_;
  EventLoop::Watch timer_;
  bool is_stopped_ = false;
  std::optional<bool> is_stock_;  // Nothing before the first greeting.
  unsigned looks_ = 0;            // Since the last frame or greeting.
  bool has_said_quiet_ = false;
  std::optional<Inspection> inspection_;
  Verdict verdict_ = Verdict::None;
};

}  // namespace cudaipc
