#pragma once

#include <atomic>
#include <memory>

#include "base/fd.hpp"
#include "base/time.hpp"

namespace cudaipc {

// Wakes a consumer's reading thread, from its own process or from the producer's. A Subscriber
// owns it. Any thread may ring it, and only the reading thread waits for it and clears it.
//
// It is a socket pair rather than an eventfd because a write to a socket can be made non-blocking
// call by call, whatever the peer does to the shared descriptor.
class Doorbell {
 public:
  Doorbell();

  // Readable after a ring, until clear().
  [[nodiscard]] int fd() const { return reading_end_.get(); }
  // For ring_doorbell().
  [[nodiscard]] const std::shared_ptr<const Fd>& writing_end() const { return writing_end_; }

  void ring() noexcept;
  // Counts the calls to ring(), for a reader that spins.
  [[nodiscard]] uint64_t rings() const { return rings_.load(); }
  void clear() const;
  // May return early.
  void wait(Deadline deadline) const;

 private:
  Fd reading_end_;
  std::shared_ptr<const Fd> writing_end_;
  std::atomic<uint64_t> rings_{0};
};

// Throws Errc::Protocol unless a peer's fd is a Unix socket.
void check_doorbell(const Fd& writing_end);
void ring_doorbell(const Fd& writing_end) noexcept;

}  // namespace cudaipc
