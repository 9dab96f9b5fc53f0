#pragma once

#include <cuda.h>

#include <memory>
#include <span>

#include "base/export.hpp"
#include "base/warnings.hpp"
#include "cudaipc.h"
#include "memory/copy_kernel_jobs.hpp"
#include "memory/picture.hpp"

namespace cudaipc {

struct Grid {
  uint32_t x;
  uint32_t y;
};

struct GatherPlan {
  GatherJob job;
  Grid grid;
  uint32_t unit;
};

struct PackPlan {
  PackJob job;
  Grid grid;
};

// One launch each of CopyKernels::gather() and pack(). The first covers grid.y of the pictures.
GatherPlan plan_gather(std::span<const Picture> pictures, uint32_t rows, uint32_t row_bytes,
                       std::byte* to);
PackPlan plan_pack(const cudaipc_pixels& from, const cudaipc_plane& to);
// Dimensions that follow each other in memory are joined, so a dense tensor has only one.
PackTensorJob plan_pack(const cudaipc_tensor& from, std::byte* to);

// The library's kernels, loaded into one context. Their user owns them. Any thread may launch them,
// within a Gpu::Scope.
class CUDAIPC_EXPORT CopyKernels {
 public:
  // Null, with a warning, if the driver will not load them. The first load compiles, and is slow.
  static std::shared_ptr<CopyKernels> load(const std::shared_ptr<Gpu>& gpu, Warnings& warnings);

  explicit CopyKernels(std::shared_ptr<Gpu> gpu);

  static constexpr uint64_t kMaxFrameBytes = uint64_t{1} << 31;  // Units are counted in 32 bits.

  // Queues a copy of the first plane of each picture, back to back and with no padding.
  void gather(std::span<const Picture> pictures, uint32_t rows, uint32_t row_bytes, std::byte* to,
              CUstream stream) const;
  // Queues a copy of one plane, whatever its strides.
  void pack(const cudaipc_pixels& from, const cudaipc_plane& to, CUstream stream) const;
  void pack(PackTensorJob job, CUstream stream) const;

 private:
  std::shared_ptr<Gpu> gpu_;
  CUfunction gather_16_;
  CUfunction gather_4_;
  CUfunction gather_1_;
  CUfunction pack_;
  CUfunction pack_tensor_;
};

}  // namespace cudaipc
