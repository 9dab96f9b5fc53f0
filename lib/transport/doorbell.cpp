#include "transport/doorbell.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "base/byte_codec.hpp"

namespace cudaipc {

Doorbell::Doorbell() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw system_error("make a socket pair", errno);
  }
  reading_end_ = Fd(ends[0]);
  writing_end_ = std::make_shared<const Fd>(ends[1]);
}

void Doorbell::ring() noexcept {
  ++rings_;
  ring_doorbell(*writing_end_);
}

void Doorbell::clear() const {
  std::array<char, 512> rings;
  recv(reading_end_.get(), rings.data(), rings.size(), MSG_DONTWAIT);
}

void Doorbell::wait(Deadline deadline) const {
  wait_until_readable(reading_end_.get(), deadline);
}

void check_doorbell(const Fd& writing_end) {
  int domain = 0;
  socklen_t size = sizeof domain;
  if (getsockopt(writing_end.get(), SOL_SOCKET, SO_DOMAIN, &domain, &size) != 0 ||
      domain != AF_UNIX) {
    throw_malformed("its doorbell is not a Unix socket");
  }
}

void ring_doorbell(const Fd& writing_end) noexcept {
  // If the socket is full the bell is ringing already, and a consumer that has gone is noticed on
  // its connection.
  const char ring = 1;
  send(writing_end.get(), &ring, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace cudaipc
