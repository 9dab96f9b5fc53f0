#pragma once

#include <optional>
#include <string>

#include "base/export.hpp"
#include "base/time.hpp"
#include "transport/address.hpp"
#include "transport/channel.hpp"
#include "wire/stream.hpp"

namespace cudaipc {

// One request for a producer's figures, which takes no frames and is not a client. Nothing blocks.
// Whoever asks owns it, and one thread at a time calls it.
//
// Text in the report comes from other processes: pass it through printable() for a terminal.
class Inspection {
 public:
  // Throws Errc::NoProducer if nobody listens.
  explicit Inspection(Address address);

  // Readable when take() may have more. It is -1 if the producer accepts no connection.
  [[nodiscard]] int fd() const { return channel_.fd(); }
  // The report, once it has come. Throws if none will.
  std::optional<PublisherStats> take();
  // Whether take() has found any sign of life.
  [[nodiscard]] bool has_heard() const { return has_heard_; }
  [[nodiscard]] Error unanswered() const;

 private:
  Address address_;
  Channel channel_;
  bool has_heard_ = false;
};

// Waits for such a report.
CUDAIPC_EXPORT PublisherStats inspect(const std::string& address, Deadline deadline);

}  // namespace cudaipc
