#include "memory/picture.hpp"

#include <cstring>

#include "memory/driver.hpp"

namespace cudaipc {
namespace {

void copy_on_host(const VideoFormat& format, const Picture& from, const Picture& to) {
  if (from.layout == to.layout) {
    std::memcpy(to.base, from.base, from.layout.size);
    return;
  }
  for (unsigned plane = 0; plane < format.pixels().plane_count; ++plane) {
    const size_t row_bytes = format.row_bytes(plane);
    const size_t rows = format.rows(plane);
    for (size_t row = 0; row < rows; ++row) {
      std::memcpy(to.plane(plane) + (row * to.layout.stride.at(plane)),
                  from.plane(plane) + (row * from.layout.stride.at(plane)), row_bytes);
    }
  }
}

void queue_plane(const VideoFormat& format, unsigned plane, const Picture& from, const Picture& to,
                 CUstream stream) {
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = from.on_gpu ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  copy.srcDevice = device_pointer(from.plane(plane));
  copy.srcHost = from.plane(plane);
  copy.srcPitch = from.layout.stride.at(plane);
  copy.dstMemoryType = to.on_gpu ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  copy.dstDevice = device_pointer(to.plane(plane));
  copy.dstHost = to.plane(plane);
  copy.dstPitch = to.layout.stride.at(plane);
  copy.WidthInBytes = format.row_bytes(plane);
  copy.Height = format.rows(plane);
  check_cuda(driver().cuMemcpy2DAsync(&copy, stream), "cuMemcpy2DAsync");
}

}  // namespace

void queue_copy(const VideoFormat& format, const Picture& from, const Picture& to, const Gpu* gpu,
                CUstream stream) {
  if (!from.on_gpu && !to.on_gpu) {
    copy_on_host(format, from, to);
    return;
  }
  const Gpu::Scope scope(*gpu);
  if (from.on_gpu && to.on_gpu && from.layout == to.layout) {
    check_cuda(driver().cuMemcpyDtoDAsync(device_pointer(to.base), device_pointer(from.base),
                                          from.layout.size, stream),
               "cuMemcpyDtoDAsync");
    return;
  }
  for (unsigned plane = 0; plane < format.pixels().plane_count; ++plane) {
    try {
      queue_plane(format, plane, from, to, stream);
    } catch (...) {
      // The caller is about to let go of memory that the earlier planes' copies still use.
      driver().cuStreamSynchronize(stream);
      throw;
    }
  }
}

void copy_now(const VideoFormat& format, const Picture& from, const Picture& to, Gpu* gpu) {
  if (!from.on_gpu && !to.on_gpu) {
    copy_on_host(format, from, to);
    return;
  }
  const Gpu::Scope scope(*gpu);
  queue_copy(format, from, to, gpu, gpu->copy_stream());
  check_cuda(driver().cuStreamSynchronize(gpu->copy_stream()), "cuStreamSynchronize");
}

}  // namespace cudaipc
