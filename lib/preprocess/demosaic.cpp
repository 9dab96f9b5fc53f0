#include "preprocess/demosaic.hpp"

#include "base/round.hpp"
#include "cuda/driver.hpp"

namespace cudaipc {
namespace {

constexpr char kPtx[] =
#include "preprocess/demosaic_kernel.ptx.inc"
    ;

uint64_t plane_samples(const DemosaicJob& job) {
  return static_cast<uint64_t>(job.width) * job.height;
}

template <typename Sample>
void demosaic_on_cpu(const DemosaicJob job) {
  const auto sample = [&](size_t x, size_t y) -> uint32_t {
    return reinterpret_cast<const Sample*>(job.from + y * job.stride)[x];
  };
  auto* to = reinterpret_cast<uint16_t*>(job.to);
  for (int32_t y = 0; y < job.height; ++y) {
    for (int32_t x = 0; x < job.width; ++x, ++to) {
      const DemosaicedPixel pixel = demosaic_pixel(job, x, y, sample);
      for (size_t plane = 0; plane < 3; ++plane) {
        to[plane * plane_samples(job)] = pixel.colour[plane];
      }
    }
  }
}

}  // namespace

DemosaicJob plan_demosaic(const VideoFormat& format, const Picture& picture) {
  const PixelFormat& pixels = format.pixels();
  const auto red = static_cast<int32_t>(pixels.name.find('r'));
  return {.from = device_pointer(picture.plane(0)),
          .to = 0,
          .stride = picture.layout.stride[0],
          .sample_bytes = pixels.planes[0].sample_bytes,
          .width = static_cast<int32_t>(format.width()),
          .height = static_cast<int32_t>(format.height()),
          .red_column = red % 2,
          .red_row = red / 2,
          .shift = pixels.components.depth > 14 ? 2U : 0U};
}

uint64_t demosaiced_bytes(const DemosaicJob& job) {
  return round_up<uint64_t>(3 * sizeof(uint16_t) * plane_samples(job), alignof(RowJob));
}

void read_demosaiced(SourceJob& source, const DemosaicJob& job) {
  for (size_t plane = 0; plane < 3; ++plane) {
    source.address[plane] = job.to + plane * sizeof(uint16_t) * plane_samples(job);
    source.row_stride[plane] = sizeof(uint16_t) * job.width;
  }
  source.first_step = source.others_step = sizeof(uint16_t);
  source.packing = Packing::Full16;
  source.colour.scale /= static_cast<float>(4 >> job.shift);
}

void demosaic(DemosaicJob job, Gpu* gpu, CUstream stream) {
  if (gpu == nullptr) {
    return job.sample_bytes == 1 ? demosaic_on_cpu<uint8_t>(job) : demosaic_on_cpu<uint16_t>(job);
  }
  const Gpu::Scope scope(*gpu);
  constexpr uint32_t kThreads = DemosaicJob::kThreads;
  void* parameter = &job;
  check_cuda(driver().cuLaunchKernel(gpu->kernel(kPtx, "cudaipc_demosaic"),
                                     round_up<uint32_t>(job.width, kThreads) / kThreads, job.height,
                                     1, kThreads, 1, 1, 0, stream, &parameter, nullptr),
             "cuLaunchKernel");
}

}  // namespace cudaipc
