#pragma once

#include <cstdint>
#include <utility>

#include "base/fd.hpp"

namespace cudaipc {

// Counts the descriptors that one socket has sent and its peer has not read. The kernel lets a user
// have only `ulimit -n` of those in all, so frozen peers must not be sent them without limit: the
// healthy ones could then be sent none. A Channel owns it, and uses it under its owner's lock.
class FdAllowance {
 public:
  FdAllowance() = default;
  FdAllowance(FdAllowance&& other) noexcept : unread_(std::exchange(other.unread_, 0)) {}
  FdAllowance& operator=(FdAllowance&&) = delete;
  ~FdAllowance() { reset(); }

  // True if the peer has read all that it was sent, or the process has few descriptors unread.
  bool may_send(const Fd& socket);
  void count_sent();
  void reset() noexcept;

 private:
  uint64_t unread_ = 0;
};

}  // namespace cudaipc
