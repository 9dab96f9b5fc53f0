#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/fd.hpp"
#include "transport/address.hpp"
#include "transport/socket_file.hpp"

namespace cudaipc {

class SpareFd;

// A listening socket.
class Listener {
 public:
  struct Caller {
    Fd socket;
    int pid = 0;
    bool permitted = true;    // By `perms`. The kernel checks a path itself.
    bool out_of_fds = false;  // The socket uses a reserve: tell the caller why, and close it.
  };

  Listener(const Address& address, unsigned perms);

  [[nodiscard]] int fd() const { return socket_.get(); }
  // Never blocks. Throws if a caller is waiting but cannot be accepted.
  std::optional<Caller> accept();
  // Call it after closing a socket that used the reserve.
  void refill_reserve();

 private:
  unsigned perms_;
  std::optional<SocketFile> file_;
  Fd socket_;
  std::shared_ptr<SpareFd> reserve_;
};

}  // namespace cudaipc
