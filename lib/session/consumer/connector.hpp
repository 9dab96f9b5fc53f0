#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/event_loop.hpp"
#include "base/time_limits.hpp"
#include "transport/address.hpp"
#include "transport/channel.hpp"
#include "wire/greeting.hpp"

namespace cudaipc {

// Connects to a producer and waits for its greeting. A Subscriber or a Store owns it, and dropping
// it cancels it. All its work is done on the I/O thread, as is the one call to a callback.
class Connector : public std::enable_shared_from_this<Connector> {
 public:
  struct Callbacks {
    std::function<void(Channel, wire::Greeting)> on_greeted;
    // Without an error, the stream ended before it had any caps.
    std::function<void(std::optional<Error>)> on_failed;
  };

  struct Target {
    Address address;
    // For reaching the socket: a producer may then take as long as it likes to get its caps.
    // Negative = for ever.
    int64_t timeout_ms = -1;
    Delivery delivery = Delivery::Latest;
  };

  static std::shared_ptr<Connector> start(Target target, Clock::duration delay,
                                          Callbacks callbacks);

  Connector(Target target, Callbacks callbacks);

 private:
  void schedule(Clock::duration delay);
  void guarded(void (Connector::*step)());
  void connect();
  void listen();
  void retry_or_give_up(const std::string& why);

  Target target_;
  Deadline give_up_at_;
  Callbacks callbacks_;
  std::shared_ptr<EventLoop> loop_ = EventLoop::shared();
  Clock::duration retry_delay_ = time_limits::kFirstConnectRetry;
  std::string last_reason_;  // Why the last attempt failed.
  bool was_denied_ = false;
  std::optional<Channel> channel_;
};

}  // namespace cudaipc
