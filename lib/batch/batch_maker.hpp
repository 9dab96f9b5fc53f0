#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "batch/batch.hpp"
#include "frame/frame.hpp"
#include "memory/copy_kernels.hpp"
#include "memory/private_memory.hpp"

namespace cudaipc {

// Copies frames of one single-plane format into batches. A BatchReader owns it, and one thread at a
// time uses it.
class BatchMaker {
 public:
  explicit BatchMaker(Warnings& warnings) : warnings_(warnings) {}

  // Takes the frames, and releases them once the copy, which it may only have queued, is done.
  std::unique_ptr<Batch> make(std::vector<Frame>& frames, uint32_t streams);
  // The same if that takes only microseconds. Otherwise it returns null, and the frames stay.
  std::unique_ptr<Batch> make_if_quick(std::vector<Frame>& frames, uint32_t streams);

 private:
  std::unique_ptr<Batch> fill(std::shared_ptr<Slot> slot, std::vector<Frame>& frames,
                              uint32_t streams);
  void queue_copies(const std::vector<Frame>& frames, const Slot& slot, CUstream stream) const;

  Warnings& warnings_;
  PrivateMemory memory_;
  std::optional<std::shared_ptr<CopyKernels>> kernels_;  // A reader works on one GPU.
};

}  // namespace cudaipc
