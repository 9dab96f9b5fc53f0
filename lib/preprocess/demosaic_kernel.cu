// The kernel that demosaics a Bayer picture. After a change, run ./run kernels.
#include "cuda/kernel_support.cuh"
#include "preprocess/demosaic_maths.hpp"

using namespace cudaipc;
using namespace cudaipc::device;

extern "C" __global__ void cudaipc_demosaic(const DemosaicJob job) {
  const auto x = static_cast<int32_t>(blockIdx.x * DemosaicJob::kThreads + threadIdx.x);
  const auto y = static_cast<int32_t>(blockIdx.y);
  if (x >= job.width) return;
  const DemosaicedPixel pixel = demosaic_pixel(job, x, y, [&](uint64_t column, uint64_t row) {
    const uint64_t address = job.from + row * job.stride + column * job.sample_bytes;
    return job.sample_bytes == 1 ? uint32_t{load<uint8_t>(address)} : load<uint16_t>(address);
  });
#pragma unroll
  for (uint64_t plane = 0; plane < 3; ++plane) {
    store(job.to + 2 * ((plane * job.height + y) * job.width + x), pixel.colour[plane]);
  }
}
