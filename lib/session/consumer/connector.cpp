#include "session/consumer/connector.hpp"

#include <algorithm>
#include <cerrno>

#include "session/consumer/end_error.hpp"

namespace cudaipc {

std::shared_ptr<Connector> Connector::start(const Address& address, Clock::duration delay,
                                            int64_t timeout_ms, Callbacks callbacks) {
  auto dialer = std::make_shared<Connector>(address, timeout_ms, std::move(callbacks));
  dialer->schedule(delay);
  return dialer;
}

Connector::Connector(Address address, int64_t timeout_ms, Callbacks callbacks)
    : address_(std::move(address)),
      timeout_ms_(timeout_ms),
      give_up_at_(deadline_after_ms(timeout_ms)),
      callbacks_(std::move(callbacks)) {}

void Connector::schedule(Clock::duration delay) {
  loop_->post(
      [weak = weak_from_this()] {
        if (const auto self = weak.lock()) self->guarded(&Connector::connect);
      },
      Clock::now() + delay);
}

void Connector::guarded(void (Connector::*step)()) {
  try {
    (this->*step)();
  } catch (const Error& error) {
    channel_.reset();
    callbacks_.on_failed(error);
  }
}

void Connector::connect() {
  auto [socket, problem] = address_.try_connect();
  // A producer's new socket gets its perms a moment after its name.
  const bool was_denied = std::exchange(was_denied_, !socket && problem == EACCES);
  if (was_denied_ && !was_denied) return schedule(std::chrono::milliseconds(100));
  if (!socket) {
    address_.throw_if_lasting(problem);
    retry_or_give_up(address_.why_unanswered(problem));
    return;
  }
  channel_.emplace(std::move(socket)).watch(*loop_, [weak = weak_from_this()](bool) {
    if (const auto self = weak.lock()) self->guarded(&Connector::listen);
  });
}

void Connector::listen() {
  if (!channel_) return;
  std::optional<wire::Greeting> greeting;
  bool ended = false;
  const bool open = channel_->receive([&](const wire::Message& message) {
    if (message.type == wire::Type::End) {
      throw error_for(wire::decode<wire::End>(message.payload), address_);
    }
    ended = message.type == wire::Type::Eos;
    if (ended) return false;
    if (message.type != wire::Type::Config) throw_malformed("it did not begin with a greeting");
    greeting = wire::decode_greeting(message.payload);
    return false;
  });
  if (open && !ended && !greeting) return;

  Channel channel = std::move(*channel_);
  channel_.reset();
  channel.unwatch();
  if (greeting) {
    callbacks_.on_greeted(std::move(channel), std::move(*greeting));
  } else if (ended) {
    callbacks_.on_failed(std::nullopt);
  } else {
    retry_or_give_up("The producer went away before it had any video. Check its errors.");
  }
}

void Connector::retry_or_give_up(const std::string& why) {
  const Deadline now = Clock::now();
  if (now >= give_up_at_) {
    throw Error(Errc::NoProducer, "No producer answered at " + address_.quoted() +
                                      " within the connection-timeout of " +
                                      std::to_string(timeout_ms_) + " ms. " + why);
  }
  schedule(std::min(pause_, give_up_at_ - now));
  pause_ = std::min<Clock::duration>(pause_ * 2, std::chrono::milliseconds(100));
}

}  // namespace cudaipc
