#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/export.hpp"
#include "batch/batch.hpp"
#include "frame/frame.hpp"
#include "preprocess/plan.hpp"

namespace cudaipc {

// Makes frames into batches that are a model's input, and keeps the memory for them. A C handle and
// the readers that were given it own it together, and any number of threads may call it at once.
class CUDAIPC_EXPORT Transform {
 public:
  explicit Transform(const TransformOptions& options) : options_(options) {}
  Transform(const Transform&) = delete;
  Transform& operator=(const Transform&) = delete;
  ~Transform();

  [[nodiscard]] const TransformOptions& options() const { return options_; }

  // Runs `plan` where its inputs lie: on `gpu`, or on the host if that is null. They must stay as
  // they are until the fence that `on_queued` is given has passed.
  std::unique_ptr<Batch> run(TransformPlan plan, const std::shared_ptr<Gpu>& gpu, CUstream stream,
                             const Batch::OnQueued& on_queued);

  // A picture that may lie anywhere.
  struct Source {
    TransformInput input;
    CUcontext context = nullptr;  // The one whose kernels can read it, if any.
  };

  // The same on gpu->copy_stream(). Sources that its kernels cannot read are copied first. With
  // `streams`, the batch's first axis is split into that many streams and their frames.
  std::unique_ptr<Batch> run_anywhere(std::span<const Source> sources,
                                      const std::shared_ptr<Gpu>& gpu,
                                      const Batch::OnQueued& on_queued,
                                      std::optional<uint32_t> streams = {});

  // The same on the first GPU among the frames. It releases them once they have been read.
  std::unique_ptr<Batch> consume(std::vector<Frame> frames, std::optional<uint32_t> streams);

  // A batch of `rows` pictures for the caller to fill, with work that is queued on `stream` or
  // comes after that.
  std::unique_ptr<Batch> make_blank(uint32_t width, uint32_t height, uint32_t rows,
                                    std::optional<uint32_t> streams,
                                    const std::shared_ptr<Gpu>& gpu, CUstream stream);

 private:
  // The batches of one context, and the copies of frames that its kernels cannot read in place.
  struct Memory {
    std::shared_ptr<BatchMemory> batches;
    std::shared_ptr<BatchMemory> copies;
  };

  Memory memory_for(const std::shared_ptr<Gpu>& gpu);
  [[nodiscard]] cudaipc_batch_info describe(uint32_t width, uint32_t height, uint32_t rows,
                                            std::optional<uint32_t> streams) const;
  std::unique_ptr<Batch> make_batch(TransformPlan& plan, const std::shared_ptr<BatchMemory>& memory,
                                    CUstream stream, std::optional<uint32_t> streams) const;

  const TransformOptions options_;
  std::mutex mutex_;
  std::map<CUcontext, Memory> memory_;
};

}  // namespace cudaipc
