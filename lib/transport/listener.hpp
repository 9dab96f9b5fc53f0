#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/fd.hpp"
#include "transport/address.hpp"
#include "transport/socket_file.hpp"

namespace cudaipc {

class SpareFd;

// A listening socket, and the file that names it. An Acceptor owns it, and calls it under the
// publisher's lock.
class Listener {
 public:
  struct Connection {
    Fd socket;
    int pid = 0;  // 0 if it is not known.
    bool wants_lossless = false;
    bool permitted = true;    // By `perms`. The kernel checks a path itself.
    bool out_of_fds = false;  // The socket uses a reserve: tell the peer why, and close it.
  };

  Listener(const Address& address, unsigned perms);

  [[nodiscard]] int fd() const { return socket_.get(); }
  // False once the socket's file has been deleted or replaced.
  [[nodiscard]] bool is_at_its_address() const { return !file_ || file_->is_ours(); }
  // False if this kernel gives no way to apply `perms` to the address.
  [[nodiscard]] bool enforces_perms() const;
  // Never blocks. Throws if a connection is waiting but cannot be accepted.
  std::optional<Connection> accept();
  // Call it after closing a socket that used the reserve.
  void refill_reserve();

 private:
  unsigned perms_;
  std::optional<SocketFile> file_;
  Fd socket_;
  bool knows_peers_;
  std::shared_ptr<SpareFd> reserve_;
};

}  // namespace cudaipc
