#pragma once

#include <utility>

#include "base/export.hpp"
#include "base/process.hpp"
#include "base/time.hpp"

namespace cudaipc {

// Owns a file descriptor. A forked child closes every one of them at once: a copy left open
// there would hide its parent's death from the peer and pin the shared memory.
class CUDAIPC_EXPORT Fd {
 public:
  Fd() = default;
  explicit Fd(int number);  // A negative number makes an empty Fd; errno is kept.
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)), stamp_(other.stamp_) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { close(); }

  [[nodiscard]] int get() const noexcept { return number_; }
  explicit operator bool() const noexcept { return number_ >= 0; }
  void close() noexcept;

 private:
  int number_ = -1;
  ProcessStamp stamp_;
};

// May return early.
CUDAIPC_EXPORT void wait_until_readable(int fd, Deadline deadline);

}  // namespace cudaipc
