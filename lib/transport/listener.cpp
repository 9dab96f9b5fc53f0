#include "transport/listener.hpp"

#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "base/error.hpp"

namespace cudaipc {

// A descriptor to give up when there are no others, so that a peer is told why it is refused
// and does not wait for ever. The listeners of a process share it, and any thread may call it.
class SpareFd {
 public:
  void refill() {
    const std::lock_guard lock(mutex_);
    if (!fd_) fd_ = Fd(eventfd(0, EFD_CLOEXEC));
  }

  void give_up() {
    const std::lock_guard lock(mutex_);
    fd_.close();
  }

 private:
  std::mutex mutex_;
  Fd fd_;
};

namespace {

bool is_in_our_group(const Fd& socket, const ucred& peer) {
  if (peer.gid == getegid()) return true;
  socklen_t size = 0;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<gid_t> groups(size / sizeof(gid_t));
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) == 0 &&
         std::ranges::find(groups, getegid()) != groups.end();
}

// The rule that the kernel applies to a socket file of ours with mode `perms`.
bool may_connect(const Fd& socket, const ucred& peer, unsigned perms) {
  if (peer.uid == 0) return true;
  if (peer.uid == geteuid()) return (perms & S_IWUSR) != 0;
  return (perms & (is_in_our_group(socket, peer) ? S_IWGRP : S_IWOTH)) != 0;
}

// Older versions of gVisor answer SO_PEERCRED with the credentials of whoever asks. They do so even
// for a socket that has no peer, which tells them from Linux.
bool kernel_reports_peers(const Fd& unconnected) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(unconnected.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
         peer.pid != getpid();
}

void accept_one(const Fd& listener, Listener::Connection& connection) {
  sockaddr_un peer{};
  socklen_t size = sizeof peer;
  connection.socket = Fd(accept4(listener.get(), reinterpret_cast<sockaddr*>(&peer), &size,
                                 SOCK_NONBLOCK | SOCK_CLOEXEC));
  connection.wants_lossless = connection.socket && is_named_lossless(peer, size);
}

}  // namespace

Listener::Listener(const Address& address, unsigned perms)
    : perms_(perms),
      socket_(make_stream_socket()),
      knows_peers_(kernel_reports_peers(socket_)),
      reserve_(shared_per_process<SpareFd>()) {
  const std::string action = "listen on " + address.quoted();
  if (!address.is_abstract()) {
    file_.emplace(address, perms).bind(socket_);
  } else if (bind(socket_.get(), address.socket_address(), address.socket_address_size()) != 0) {
    if (errno == EADDRINUSE) throw_address_in_use(address);
    throw system_error(action, errno);
  }
  if (listen(socket_.get(), SOMAXCONN) != 0) throw system_error(action, errno);
  refill_reserve();
}

std::optional<Listener::Connection> Listener::accept() {
  Connection connection;
  accept_one(socket_, connection);
  if (!connection.socket && (errno == EMFILE || errno == ENFILE)) {
    reserve_->give_up();
    accept_one(socket_, connection);
    connection.out_of_fds = true;
  }
  if (!connection.socket) {
    const int problem = errno;
    refill_reserve();
    if (problem == EAGAIN || problem == ECONNABORTED || problem == EINTR) return std::nullopt;
    throw system_error("accept a consumer", problem);
  }
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool known =
      getsockopt(connection.socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  connection.pid = knows_peers_ ? peer.pid : 0;
  connection.permitted = file_ || (known && may_connect(connection.socket, peer, perms_));
  return connection;
}

bool Listener::enforces_perms() const {
  return file_ || knows_peers_ || (perms_ & S_IWOTH) != 0;
}

void Listener::refill_reserve() {
  reserve_->refill();
}

}  // namespace cudaipc
