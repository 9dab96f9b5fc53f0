#pragma once

#include <atomic>
#include <memory>

#include "base/fd.hpp"
#include "base/time.hpp"

namespace cudaipc {

// Wakes a consumer's reading thread, from its own process or from the producer's.
//
// It is a socket pair rather than an eventfd because a write to a socket can be made non-blocking
// call by call, whatever the peer does to the shared descriptor.
class Doorbell {
 public:
  Doorbell();

  // Readable after a ring, until silence().
  [[nodiscard]] int fd() const { return bell_.get(); }
  // For press_doorbell().
  [[nodiscard]] const std::shared_ptr<const Fd>& button() const { return button_; }

  void ring() noexcept;
  // Counts the calls to ring(), for a reader that spins.
  [[nodiscard]] uint64_t rings() const { return rings_.load(); }
  void silence() const;
  // May return early.
  void wait(Deadline deadline) const;

 private:
  Fd bell_;
  std::shared_ptr<const Fd> button_;
  std::atomic<uint64_t> rings_{0};
};

// Throws Errc::Protocol unless a peer's fd is a Unix socket.
void check_doorbell_button(const Fd& button);
void press_doorbell(const Fd& button) noexcept;

}  // namespace cudaipc
