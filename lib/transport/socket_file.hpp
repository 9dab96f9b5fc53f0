#pragma once

#include <sys/types.h>

#include <string>

#include "base/fd.hpp"
#include "transport/address.hpp"

namespace cudaipc {

// The right to a socket's path. A lock on "PATH.lock" tells a live producer from a dead one, and
// keeps two that start together from removing each other's socket. A Listener owns and calls it.
class SocketFile {
 public:
  // Takes the lock and clears away a stale socket. Throws if the path is in use or unusable.
  SocketFile(const Address& address, unsigned perms);
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;
  ~SocketFile();

  // Makes the file. It never has wider permissions than asked for.
  void bind(const Fd& socket);
  // Whether the path still names the socket that bind() made.
  [[nodiscard]] bool is_ours() const;

 private:
  void lock();
  void remove_stale_socket() const;
  void remove_lock_file() const noexcept;
  [[noreturn]] void fail(int error_number) const;

  Address address_;
  unsigned perms_;
  std::string lock_path_;
  Fd lock_;
  ino_t socket_inode_ = 0;
};

[[noreturn]] void throw_address_in_use(const Address& address);

// Whether `path` is a socket with a lock file such as ours beside it. It connects to nothing, and
// does not try the lock, which would make a producer that is just starting fail.
bool has_our_lock_file(const std::string& path);

}  // namespace cudaipc
