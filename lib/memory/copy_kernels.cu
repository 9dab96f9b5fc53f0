// The kernels that copy frames into a batch, and strided arrays into a frame. After a change, run
// ./run kernels.
#include "cuda/kernel_support.cuh"
#include "memory/copy_kernel_jobs.hpp"

using namespace cudaipc;
using namespace cudaipc::device;

template <typename Unit>
CUDAIPC_INLINE void gather(const GatherJob& job) {
  const uint64_t from = job.from[blockIdx.y];
  const uint64_t stride = job.stride[blockIdx.y];
  const uint64_t to = job.to + uint64_t{blockIdx.y} * job.frame_units * sizeof(Unit);
  const uint32_t first = blockIdx.x * GatherJob::kUnitsPerBlock + threadIdx.x;

  // All loads come before the first store, which keeps enough bytes in flight to fill the bus.
  Unit units[GatherJob::kUnitsPerThread] = {};
#pragma unroll
  for (uint32_t step = 0; step < GatherJob::kUnitsPerThread; ++step) {
    const uint32_t index = first + step * kThreadsPerBlock;
    const uint64_t row = from + index / job.row_units * stride;
    if (index < job.frame_units)
      units[step] = load<Unit>(row + index % job.row_units * sizeof(Unit));
  }
#pragma unroll
  for (uint32_t step = 0; step < GatherJob::kUnitsPerThread; ++step) {
    const uint32_t index = first + step * kThreadsPerBlock;
    if (index < job.frame_units) store(to + index * sizeof(Unit), units[step]);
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
  store(job.to + uint64_t{blockIdx.y} * job.to_stride + byte, load<uint8_t>(job.from + offset));
}

extern "C" __global__ void cudaipc_pack_tensor(const PackTensorJob job) {
  const uint32_t unit = blockIdx.x * kThreadsPerBlock + threadIdx.x;
  if (unit >= job.units) return;
  uint64_t from = job.from;
  uint32_t rest = unit;
#pragma unroll
  for (uint32_t axis = 0; axis < PackTensorJob::kDimensions; ++axis) {
    if (rest == 0) break;
    from += rest % job.size[axis] * job.stride[axis];
    rest /= job.size[axis];
  }
  const uint64_t to = job.to + uint64_t{unit} * job.unit_bytes;
  if (job.unit_bytes == 8) store(to, load<uint64_t>(from));
  if (job.unit_bytes == 4) store(to, load<uint32_t>(from));
  if (job.unit_bytes == 2) store(to, load<uint16_t>(from));
  if (job.unit_bytes == 1) store(to, load<uint8_t>(from));
}
