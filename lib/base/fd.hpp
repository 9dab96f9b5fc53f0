#pragma once

#include <utility>

#include "base/export.hpp"
#include "base/process.hpp"
#include "base/time.hpp"

namespace cudaipc {

// Owns a file descriptor, for one thread at a time. A forked child closes every one of them at
// once: a copy left open there would hide its parent's death from the peer and pin the memory.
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

// The process's `ulimit -n`.
uint64_t fd_limit();

// Whether that many more descriptors could be opened now. It opens none.
bool has_free_fds(uint64_t count);

// How many descriptors a producer keeps free for its regions, by refusing new consumers.
uint64_t fd_headroom();

// May return early.
CUDAIPC_EXPORT void wait_until_readable(int fd, Deadline deadline);

}  // namespace cudaipc
