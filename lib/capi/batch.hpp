#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "capi/boundary.hpp"
#include "cuda/pending_work.hpp"
#include "memory/copy_kernels.hpp"
#include "memory/private_memory.hpp"

struct cudaipc_batch {
  ~cudaipc_batch();

  cudaipc::ProcessStamp stamp;
  cudaipc_batch_info info{};
  std::shared_ptr<cudaipc::Slot> slot;
  CUevent filled = nullptr;  // Null on the host, where a batch is complete from the start.
  cudaipc::PendingWork work;
};

namespace cudaipc::capi {

// Copies frames of one single-plane format into batches. For one thread at a time.
class BatchMaker {
 public:
  explicit BatchMaker(Warnings& warnings) : warnings_(warnings) {}

  // Takes the frames, and releases them once the copy, which it may only have queued, is done.
  std::unique_ptr<cudaipc_batch> make(std::vector<Frame>& frames, uint32_t streams);
  // The same if that takes only microseconds. Otherwise null, and the frames stay.
  std::unique_ptr<cudaipc_batch> make_at_once(std::vector<Frame>& frames, uint32_t streams);

 private:
  std::unique_ptr<cudaipc_batch> fill(std::shared_ptr<Slot> slot, std::vector<Frame>& frames,
                                      uint32_t streams);
  void queue_copies(const std::vector<Frame>& frames, const Slot& slot, CUstream stream) const;

  Warnings& warnings_;
  PrivateMemory memory_;
  std::optional<std::shared_ptr<CopyKernels>> kernels_;  // A reader works on one GPU.
};

}  // namespace cudaipc::capi
