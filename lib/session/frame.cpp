#include "session/frame.hpp"

#include "session/consumer/connection.hpp"

namespace cudaipc {

Frame& Frame::operator=(Frame&& other) noexcept {
  if (this != &other) {
    release();
    connection_ = std::move(other.connection_);
    remote_ = std::move(other.remote_);
    parts_ = std::move(other.parts_);
  }
  return *this;
}

void Frame::release(Fence last_read) noexcept {
  if (!connection_) return;
  if (parts_.stamp.inherited()) {
    abandon(connection_);
    abandon(remote_);
    abandon(last_read);
    return;
  }
  const auto connection = std::move(connection_);
  connection->release(std::move(remote_), parts_.loan, parts_.counted_as_held,
                      std::move(last_read));
}

}  // namespace cudaipc
