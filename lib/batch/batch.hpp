#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/export.hpp"
#include "batch/batch_memory.hpp"
#include "cuda/pending_work.hpp"
#include "cudaipc.h"
#include "preprocess/placement.hpp"

namespace cudaipc {

// Frames gathered into one array in this process's own memory. A C handle owns it, and one thread
// at a time changes it. Its memory is reused after the work() that its reader has named.
class CUDAIPC_EXPORT Batch {
 public:
  // `info` needs no device, context or shape. With `has_frame_axis`, the shape starts with the
  // streams and the frames, and otherwise with the streams alone.
  Batch(const cudaipc_batch_info& info, bool has_frame_axis, std::shared_ptr<BatchMemory> memory,
        std::shared_ptr<Region> block);
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch();

  [[nodiscard]] const cudaipc_batch_info& info() const { return info_; }
  [[nodiscard]] PendingWork& work() { return work_; }

  // Calls queue(memory), which fills the array, or on a GPU queues that on `stream`. Then it
  // gives `on_queued` a fence behind that work, even if `queue` has thrown halfway.
  using OnQueued = std::function<void(const Fence&)>;
  void fill(CUstream stream, const std::function<void(std::byte*)>& queue,
            const OnQueued& on_queued);
  // The array, which work queued on `stream` from now on finds filled. If that is no real stream,
  // this call waits instead.
  [[nodiscard]] std::byte* data(cudaipc_stream stream) const;

  // For an array that does not lie at the start of the batch's own memory.
  void set_array(std::byte* array) { array_ = array; }
  // One for each picture; nothing for one that is all padding.
  void set_placements(std::vector<std::optional<Placement>> placements);
  // Throws Errc::InvalidArgument if that picture shows no frame.
  [[nodiscard]] cudaipc_placement placement(size_t row) const;

 private:
  cudaipc_batch_info info_;
  std::shared_ptr<BatchMemory> memory_;
  std::shared_ptr<Region> block_;
  std::byte* array_ = block_->base();
  Fence filled_;
  PendingWork work_;
  std::vector<std::optional<Placement>> placements_;  // Empty for frames that were only copied.
};

}  // namespace cudaipc
