#pragma once

#include <memory>

#include "base/export.hpp"
#include "cuda/pending_work.hpp"
#include "cudaipc.h"
#include "memory/slot_pool.hpp"

namespace cudaipc {

// Frames gathered into one array in this process's own memory. A C handle owns it, and one thread
// at a time uses it. Its memory is reused once the work() that its reader has named has finished.
class CUDAIPC_EXPORT Batch {
 public:
  Batch(const cudaipc_batch_info& info, std::shared_ptr<Slot> slot);
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch();

  [[nodiscard]] const cudaipc_batch_info& info() const { return info_; }
  [[nodiscard]] const std::shared_ptr<Slot>& slot() const { return slot_; }
  [[nodiscard]] PendingWork& work() { return work_; }

  // The work now queued on `stream` fills the array. Call it within a Gpu::Scope.
  void set_filled_after(CUstream stream);
  // The array, which work queued on `stream` from now on finds filled. If that is no real stream,
  // this call waits instead.
  std::byte* data(cudaipc_stream stream);

 private:
  cudaipc_batch_info info_;
  std::shared_ptr<Slot> slot_;
  CUevent filled_ = nullptr;  // Null on the host, where a batch is complete from the start.
  PendingWork work_;
};

}  // namespace cudaipc
