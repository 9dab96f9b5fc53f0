#include "session/consumer/inspect.hpp"

#include <cerrno>

#include "session/consumer/end_error.hpp"

namespace cudaipc {
namespace {

// No socket if the backlog is full, as a frozen producer's is in the end.
Fd connect_to(const Address& address) {
  auto [socket, problem] = address.try_connect();
  if (socket || problem == EAGAIN) return std::move(socket);
  address.throw_if_lasting(problem);
  throw Error(Errc::NoProducer, "No producer answered at " + address.quoted() + ". " +
                                    address.why_unanswered(problem));
}

}  // namespace

Inspection::Inspection(Address address)
    : address_(std::move(address)), channel_(connect_to(address_)) {
  // Without waiting for the greeting, which a producer that has no caps yet does not send.
  channel_.send(wire::frame_message(wire::Type::Inspect));
}

std::optional<PublisherStats> Inspection::take() {
  if (fd() < 0) return std::nullopt;
  std::optional<PublisherStats> report;
  const bool open = channel_.receive([&](const wire::Message& message) {
    has_heard_ = true;
    if (message.type == wire::Type::End) {
      throw error_for(wire::decode<wire::End>(message.payload), address_);
    }
    if (message.type == wire::Type::Config && !wire::decode_greeting(message.payload).offer) {
      throw Error(Errc::Refused, "The producer at " + address_.quoted() +
                                     " is a stock cudaipcsink, which reports "
                                     "nothing. Use cudaipcsink2 there.");
    }
    if (message.type == wire::Type::Report) report = wire::decode<PublisherStats>(message.payload);
    return !report;
  });
  if (!report && !open) throw unanswered();
  return report;
}

Error Inspection::unanswered() const {
  return {Errc::NoProducer, "The producer at " + address_.quoted() +
                                " did not answer. It may be frozen or stopping, or be a stock "
                                "cudaipcsink that has no frame yet."};
}

PublisherStats inspect(const std::string& address, Deadline deadline) {
  Inspection inspection{Address(address)};
  for (;;) {
    if (auto report = inspection.take()) return std::move(*report);
    if (Clock::now() >= deadline) throw inspection.unanswered();
    wait_until_readable(inspection.fd(), deadline);
  }
}

}  // namespace cudaipc
