#include "session/consumer/inspect.hpp"

#include <optional>

#include "session/consumer/end_error.hpp"
#include "transport/channel.hpp"

namespace cudaipc {

PublisherStats inspect(const std::string& address_text, Deadline deadline) {
  const Address address(address_text);
  auto [socket, problem] = address.try_connect();
  if (!socket) {
    address.throw_if_lasting(problem);
    throw Error(Errc::NoProducer, "No producer answered at " + address.quoted() + ". " +
                                      address.why_unanswered(problem));
  }
  Channel channel(std::move(socket));
  // Without waiting for the greeting, which a producer that has no caps yet does not send.
  channel.send(wire::frame_message(wire::Type::Inspect));

  std::optional<PublisherStats> report;
  const auto on_message = [&](const wire::Message& message) {
    if (message.type == wire::Type::End) {
      throw error_for(wire::decode<wire::End>(message.payload), address);
    }
    if (message.type == wire::Type::Config && !wire::decode_greeting(message.payload).offer) {
      throw Error(Errc::Refused, "The producer at " + address.quoted() +
                                     " is a stock cudaipcsink, which reports "
                                     "nothing. Use cudaipcsink2 there.");
    }
    if (message.type == wire::Type::Report) report = wire::decode<PublisherStats>(message.payload);
    return !report;
  };
  for (;;) {
    const bool open = channel.receive(on_message);
    if (report) return std::move(*report);
    if (!open || Clock::now() >= deadline) {
      throw Error(Errc::NoProducer, "The producer at " + address.quoted() +
                                        " did not answer. It may be frozen or stopping, or be a "
                                        "stock cudaipcsink that has no frame yet.");
    }
    wait_until_readable(channel.fd(), deadline);
  }
}

}  // namespace cudaipc
