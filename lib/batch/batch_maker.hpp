#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "batch/transform.hpp"
#include "frame/frame.hpp"
#include "memory/copy_kernels.hpp"

namespace cudaipc {

// Describes plain copies of the first plane of such frames, but not how many there are.
cudaipc_batch_info describe_copies(const VideoFormat& format);

// Throws Errc::InvalidArgument unless `frame` has the size and the pixel format of `first`.
void require_same_shape(const Frame& frame, const VideoFormat& first, const char* remedy);

// Makes frames into batches: by a transform, or else by copying frames of one single-plane format.
// A BatchReader owns it, and one thread at a time uses it.
class BatchMaker {
 public:
  BatchMaker(std::shared_ptr<Transform> transform, Warnings& warnings)
      : transform_(std::move(transform)), warnings_(warnings) {}
  BatchMaker(const BatchMaker&) = delete;
  BatchMaker& operator=(const BatchMaker&) = delete;
  ~BatchMaker();

  // Throws Errc::InvalidArgument unless `frame` can be in a batch that starts with `first`.
  void check(const Frame& frame, const Frame& first) const;

  // Takes the frames, and releases them once the work, which it may only have queued, is done.
  std::unique_ptr<Batch> make(std::vector<Frame>& frames, uint32_t streams);
  // The same if that takes only microseconds. Otherwise it returns null, and the frames stay.
  std::unique_ptr<Batch> make_if_quick(std::vector<Frame>& frames, uint32_t streams);

 private:
  std::unique_ptr<Batch> fill(std::shared_ptr<Region> block, std::vector<Frame>& frames,
                              uint32_t streams);
  void queue_copies(const std::vector<Frame>& frames, std::byte* array) const;

  std::shared_ptr<Transform> transform_;
  Warnings& warnings_;
  std::shared_ptr<BatchMemory> memory_;
  CUstream stream_ = nullptr;
  std::optional<std::shared_ptr<CopyKernels>> kernels_;  // A reader works on one GPU.
};

}  // namespace cudaipc
