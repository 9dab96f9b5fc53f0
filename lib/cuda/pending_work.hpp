#pragma once

#include <memory>

#include "base/export.hpp"
#include "cuda/fence.hpp"
#include "cuda/gpu.hpp"
#include "cudaipc.h"

namespace cudaipc {

// False for CUDAIPC_NO_STREAM and CUDAIPC_ALL_STREAMS.
inline bool is_real_stream(cudaipc_stream stream) {
  return stream != CUDAIPC_NO_STREAM && stream != CUDAIPC_ALL_STREAMS;
}

// The caller's GPU work on one piece of memory. The frame or batch in that memory owns it, and one
// thread at a time uses it.
class CUDAIPC_EXPORT PendingWork {
 public:
  PendingWork() = default;
  // `gpu` is null for host memory, on which no work is ever pending.
  explicit PendingWork(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {}

  [[nodiscard]] const std::shared_ptr<Gpu>& gpu() const { return gpu_; }

  // Adds what is now queued on `stream`.
  void add(cudaipc_stream stream);
  void add(const Fence& work) { fence_.add(work); }
  // The same for a release, which cannot fail: a stream that does not answer counts as all.
  void add_at_release(cudaipc_stream stream) noexcept;

  // Whether a Fence cannot express the work, because its streams are unknown.
  [[nodiscard]] bool on_all_streams() const { return on_all_streams_; }
  // Blocks if on_all_streams().
  Fence take_fence();
  // Blocks until the work has finished.
  void finish();
  // Makes what is queued on `stream` from now on wait for the work. Blocks if on_all_streams().
  void order_before(CUstream stream);
  // Keeps `memory` until the work has finished, without blocking.
  void keep_alive(std::shared_ptr<void> memory) noexcept;

 private:
  std::shared_ptr<Gpu> gpu_;
  Fence fence_;
  bool on_all_streams_ = false;
};

// Keeps `memory` until `fence` has passed, without blocking.
void keep_until_passed(Fence fence, std::shared_ptr<const void> memory) noexcept;

// Lets go of what keep_alive() no longer needs, without waiting for the helper thread to notice.
void collect_finished_work() noexcept;

}  // namespace cudaipc
