#include "session/consumer/connector.hpp"

#include <algorithm>
#include <cerrno>

#include "base/log.hpp"
#include "session/consumer/end_error.hpp"

namespace cudaipc {

std::shared_ptr<Connector> Connector::start(Target target, Clock::duration delay,
                                            Callbacks callbacks) {
  auto connector = std::make_shared<Connector>(std::move(target), std::move(callbacks));
  connector->schedule(delay);
  return connector;
}

Connector::Connector(Target target, Callbacks callbacks)
    : target_(std::move(target)),
      give_up_at_(deadline_after_ms(target_.timeout_ms)),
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
    CUDAIPC_LOG(Consumer, Info, target_.address.quoted() + ": Could not connect. " + error.what());
    channel_.reset();
    callbacks_.on_failed(error);
  }
}

void Connector::connect() {
  auto [socket, problem] = target_.address.try_connect(target_.delivery == Delivery::Lossless);
  // A producer's new socket gets its perms a moment after its name.
  const bool was_denied = std::exchange(was_denied_, !socket && problem == EACCES);
  if (was_denied_ && !was_denied) return schedule(time_limits::kPermissionRetry);
  if (!socket) {
    target_.address.throw_if_lasting(problem);
    retry_or_give_up(target_.address.why_unanswered(problem));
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
      throw error_for(wire::decode<wire::End>(message.payload), target_.address);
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
    throw Error(Errc::NoProducer, "No producer answered at " + target_.address.quoted() +
                                      " within the connection-timeout of " +
                                      std::to_string(target_.timeout_ms) + " ms. " + why);
  }
  // Attempts are frequent, so one that fails as the last did is only a detail.
  const auto text = [&] {
    return target_.address.quoted() + ": Could not connect, and will try again. " + why;
  };
  if (std::exchange(last_reason_, why) != why) {
    CUDAIPC_LOG(Consumer, Info, text());
  } else {
    CUDAIPC_LOG(Consumer, Debug, text());
  }
  schedule(std::min(retry_delay_, give_up_at_ - now));
  retry_delay_ = std::min<Clock::duration>(retry_delay_ * 2, time_limits::kLongestConnectRetry);
}

}  // namespace cudaipc
