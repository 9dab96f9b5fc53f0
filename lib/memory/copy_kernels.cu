// The source of copy_kernels.ptx.inc, which is checked in so that the build needs no CUDA compiler.
// After a change, run make-kernels.
#include "copy_kernel_jobs.hpp"

using namespace cudaipc;

template <typename Unit>
__device__ __forceinline__ void gather(const GatherJob& job) {
  const uint64_t from = job.from[blockIdx.y];
  const uint64_t stride = job.stride[blockIdx.y];
  Unit* to = reinterpret_cast<Unit*>(job.to) + uint64_t{blockIdx.y} * job.frame_units;
  const uint32_t first = blockIdx.x * GatherJob::kUnitsPerBlock + threadIdx.x;

  // All loads come before the first store, which keeps enough bytes in flight to fill the bus.
  Unit units[GatherJob::kUnitsPerThread] = {};
#pragma unroll
  for (uint32_t step = 0; step < GatherJob::kUnitsPerThread; ++step) {
    const uint32_t index = first + step * kThreadsPerBlock;
    const auto* row = reinterpret_cast<const Unit*>(from + index / job.row_units * stride);
    if (index < job.frame_units) units[step] = __ldg(row + index % job.row_units);
  }
#pragma unroll
  for (uint32_t step = 0; step < GatherJob::kUnitsPerThread; ++step) {
    const uint32_t index = first + step * kThreadsPerBlock;
    if (index < job.frame_units) __stwb(to + index, units[step]);
  }
}

extern "C" __global__ void cudaipc_gather_16(const GatherJob job) {
  gather<uint4>(job);
}

extern "C" __global__ void cudaipc_gather_4(const GatherJob job) {
  gather<uint32_t>(job);
}

extern "C" __global__ void cudaipc_gather_1(const GatherJob job) {
  gather<uint8_t>(job);
}

extern "C" __global__ void cudaipc_pack(const PackJob job) {
  const uint32_t byte = blockIdx.x * kThreadsPerBlock + threadIdx.x;
  if (byte >= job.row_bytes) return;
  const uint32_t sample = byte / job.sample_bytes;
  const int64_t offset = blockIdx.y * job.row_stride + sample / job.channels * job.column_stride +
                         sample % job.channels * job.channel_stride + byte % job.sample_bytes;
  auto* row = reinterpret_cast<uint8_t*>(job.to + uint64_t{blockIdx.y} * job.to_stride);
  row[byte] = *reinterpret_cast<const uint8_t*>(job.from + offset);
}
