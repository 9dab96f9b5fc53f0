#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/event_loop.hpp"
#include "transport/address.hpp"
#include "transport/channel.hpp"
#include "wire/greeting.hpp"

namespace cudaipc {

// Connects to a producer and waits for its greeting. All of it happens on the event loop, as does
// the one call to a callback. Dropping the Connector cancels it.
class Connector : public std::enable_shared_from_this<Connector> {
 public:
  struct Callbacks {
    std::function<void(Channel, wire::Greeting)> on_greeted;
    // Without an error, the stream ended before it had any caps.
    std::function<void(std::optional<Error>)> on_failed;
  };

  // The timeout is for reaching the socket; a producer may then take as long as it likes to get
  // its caps. Negative = for ever.
  static std::shared_ptr<Connector> start(const Address& address, Clock::duration delay,
                                          int64_t timeout_ms, Callbacks callbacks);

  Connector(Address address, int64_t timeout_ms, Callbacks callbacks);

 private:
  void schedule(Clock::duration delay);
  void guarded(void (Connector::*step)());
  void connect();
  void listen();
  void retry_or_give_up(const std::string& why);

  Address address_;
  int64_t timeout_ms_;
  Deadline give_up_at_;
  Callbacks callbacks_;
  std::shared_ptr<EventLoop> loop_ = EventLoop::shared();
  Clock::duration pause_ = std::chrono::milliseconds(2);
  bool was_denied_ = false;
  std::optional<Channel> channel_;
};

}  // namespace cudaipc
