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
  bell_ = Fd(ends[0]);
  button_ = std::make_shared<const Fd>(ends[1]);
}

void Doorbell::ring() noexcept {
  ++rings_;
  press_doorbell(*button_);
}

void Doorbell::silence() const {
  std::array<char, 512> rings;
  recv(bell_.get(), rings.data(), rings.size(), MSG_DONTWAIT);
}

void Doorbell::wait(Deadline deadline) const {
  wait_until_readable(bell_.get(), deadline);
}

void check_doorbell_button(const Fd& button) {
  int domain = 0;
  socklen_t size = sizeof domain;
  if (getsockopt(button.get(), SOL_SOCKET, SO_DOMAIN, &domain, &size) != 0 || domain != AF_UNIX) {
    throw_malformed("its doorbell is not a Unix socket");
  }
}

void press_doorbell(const Fd& button) noexcept {
  // If the socket is full the bell is ringing already, and a consumer that has gone is noticed on
  // its connection.
  const char ring = 1;
  send(button.get(), &ring, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace cudaipc
