#include "transport/fd_allowance.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <atomic>

namespace cudaipc {
namespace {

// The user's other producers need their share too.
constexpr uint64_t kShareOfLimit = 8;

std::atomic<uint64_t>& unread_in_process() {
  struct Total {
    std::atomic<uint64_t> count{0};
  };
  return per_process<Total>().count;
}

}  // namespace

bool FdAllowance::may_send(const Fd& socket) {
  int unread_bytes = 0;
  if (unread_ > 0 && (ioctl(socket.get(), SIOCOUTQ, &unread_bytes) != 0 || unread_bytes == 0)) {
    reset();
  }
  return unread_ == 0 || unread_in_process() < fd_limit() / kShareOfLimit;
}

void FdAllowance::count_sent() {
  ++unread_;
  ++unread_in_process();
}

void FdAllowance::reset() noexcept {
  if (unread_ > 0) unread_in_process() -= std::exchange(unread_, 0);
}

}  // namespace cudaipc
