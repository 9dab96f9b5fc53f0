#pragma once

#include <memory>
#include <optional>

#include "session/consumer/producer_connection.hpp"

namespace cudaipc {

// A connection that asks for frames by index. Store's header says what the methods do.
class StoreConnection : public ProducerConnection {
 public:
  static std::shared_ptr<StoreConnection> make(Channel channel, Setup setup);

  virtual std::optional<uint64_t> length(Deadline deadline) = 0;
  virtual Frame get(uint64_t index, Deadline deadline) = 0;
  [[nodiscard]] virtual bool keeps_every_frame() const = 0;

 protected:
  using ProducerConnection::ProducerConnection;
};

}  // namespace cudaipc
