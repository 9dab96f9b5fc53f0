#include "preprocess/gpu_transform.hpp"

#include <algorithm>

#include "cuda/driver.hpp"
#include "preprocess/tiling.hpp"

namespace cudaipc {
namespace {

// They are apart so that the driver compiles only the one that a program uses.
constexpr char kSamplePtx[] =
#include "preprocess/sample_kernel.ptx.inc"
    ;
constexpr char kFilterPtx[] =
#include "preprocess/filter_kernel.ptx.inc"
    ;
constexpr char kShrinkPtx[] =
#include "preprocess/shrink_kernel.ptx.inc"
    ;
constexpr char kAcrossPtx[] =
#include "preprocess/across_kernel.ptx.inc"
    ;

CUfunction function_of(Kernel kernel, Gpu& gpu) {
  if (kernel == Kernel::Sample) return gpu.kernel(kSamplePtx, "cudaipc_sample");
  if (kernel == Kernel::Filter) return gpu.kernel(kFilterPtx, "cudaipc_filter");
  if (kernel == Kernel::Across) return gpu.kernel(kAcrossPtx, "cudaipc_across");
  return gpu.kernel(kShrinkPtx, "cudaipc_shrink");
}

// CUDA takes up to 64 KiB of pageable memory into the stream at once, without waiting for it.
void upload(std::span<const std::byte> bytes, CUdeviceptr to, CUstream stream) {
  constexpr size_t kLargestCopy = size_t{64} << 10;
  for (size_t at = 0; at < bytes.size(); at += kLargestCopy) {
    check_cuda(driver().cuMemcpyHtoDAsync(to + at, &bytes[at],
                                          std::min(kLargestCopy, bytes.size() - at), stream),
               "cuMemcpyHtoDAsync");
  }
}

}  // namespace

void queue_transform(OutputJob output, std::span<RowJob> rows, Gpu& gpu, CUstream stream) {
  const Tiling tiling = choose_tiling(output.filter, rows, gpu.multiprocessors());
  output.tile_height = tiling.tile_height;

  const Gpu::Scope scope(gpu);
  CUfunction kernel = function_of(tiling.kernel, gpu);
  if (rows.size() == 1) {
    output.rows = 0;
    output.only_row = rows.front();
  } else {
    upload(std::as_bytes(rows), output.rows, stream);
  }
  static_assert(SampleBlock::kThreads == FilterBlock::kThreads);
  void* parameter = &output;
  check_cuda(driver().cuLaunchKernel(kernel, tiling.tiles, rows.size(), 1, FilterBlock::kThreads, 1,
                                     1, 0, stream, &parameter, nullptr),
             "cuLaunchKernel");
}

}  // namespace cudaipc
