#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/export.hpp"
#include "cuda/gpu.hpp"
#include "memory/picture.hpp"
#include "preprocess/demosaic_maths.hpp"
#include "preprocess/jobs.hpp"
#include "preprocess/placement.hpp"

namespace cudaipc {

// What one picture of the output is made from.
struct TransformInput {
  const VideoFormat* format = nullptr;  // If null, the picture is all padding.
  Picture picture;
  View view;
};

// One call of a transform, checked and worked out before any pixel is touched. Its caller owns it,
// and uses it on one thread.
class CUDAIPC_EXPORT TransformPlan {
 public:
  // Throws Errc::InvalidArgument, naming the row at fault.
  TransformPlan(const TransformOptions& options, std::span<const TransformInput> inputs)
      : TransformPlan(options, inputs, nullptr) {}
  // A conversion of one picture into a frame, whose rows may be padded. It needs no other memory,
  // and keeps to one thread.
  TransformPlan(const TransformOptions& options, const TransformInput& input, const Picture& frame);

  [[nodiscard]] uint32_t width() const { return width_; }
  [[nodiscard]] uint32_t height() const { return height_; }
  // Has run() write to the caller's memory. Throws Errc::InvalidArgument unless that is just right.
  void set_array(std::span<std::byte> array);
  // For a caller that is one of many threads already.
  void keep_to_one_thread() { threads_ = 1; }
  // The memory that run() needs: the output, unless it has its own, then the kernels' jobs, and
  // then the demosaiced pictures of any Bayer inputs.
  [[nodiscard]] uint64_t bytes() const;
  // Where the output will lie, given that memory.
  [[nodiscard]] std::byte* array(std::byte* memory) const {
    return array_ != nullptr ? array_ : memory;
  }
  // Nothing for a row that is all padding.
  [[nodiscard]] std::vector<std::optional<Placement>> take_placements();

  // Fills `memory` from the inputs, once. All lie on `gpu`, or on the host if that is null. On a
  // GPU the work is only queued on `stream`, and all must stay as they are until it has run.
  void run(std::byte* memory, Gpu* gpu, CUstream stream);

 private:
  TransformPlan(const TransformOptions& options, std::span<const TransformInput> inputs,
                const Layout* layout);

  void place(const TransformOptions& options, const TransformInput& input);
  [[nodiscard]] uint64_t jobs_offset() const;
  void demosaic_into(std::byte* memory, Gpu* gpu, CUstream stream);

  uint32_t width_;
  uint32_t height_;
  uint32_t threads_;
  uint32_t sample_bytes_;
  uint64_t picture_bytes_ = 0;
  std::byte* array_ = nullptr;
  OutputJob output_{};
  std::vector<RowJob> rows_;
  std::map<uint64_t, DemosaicJob> mosaics_;  // By address, so that many crops share one.
  uint64_t demosaiced_bytes_ = 0;
  std::vector<std::optional<Placement>> placements_;
};

}  // namespace cudaipc
