#include "memory/picture.hpp"

#include <algorithm>
#include <cstring>

#include "cuda/driver.hpp"

namespace cudaipc {
namespace {

struct Rows {
  unsigned plane;
  size_t first_read;
  size_t first_written;
  size_t count;
};

template <typename Copy>
void for_all_rows(const VideoFormat& format, const Picture& from, const Picture& to,
                  const Copy& copy) {
  for (unsigned plane = 0; plane < format.pixels().plane_count; ++plane) {
    const size_t rows = format.rows(plane);
    copy(Rows{plane, 0, 0, rows});
    if (!format.has_extra_row(to.layout, plane)) continue;
    // Where the source has no such row, the one before it in the same field stands in.
    const size_t stand_in = std::max<size_t>(rows, 2) - 2;
    copy(Rows{plane, format.has_extra_row(from.layout, plane) ? rows : stand_in, rows, 1});
  }
}

std::byte* row_of(const Picture& picture, unsigned plane, size_t row) {
  return picture.plane(plane) + (row * picture.layout.stride.at(plane));
}

void copy_on_host(const VideoFormat& format, const Picture& from, const Picture& to) {
  if (from.layout == to.layout) {
    std::memcpy(to.base, from.base, from.layout.size);
    return;
  }
  for_all_rows(format, from, to, [&](const Rows& rows) {
    const size_t row_bytes = format.row_bytes(rows.plane);
    for (size_t row = 0; row < rows.count; ++row) {
      std::memcpy(row_of(to, rows.plane, rows.first_written + row),
                  row_of(from, rows.plane, rows.first_read + row), row_bytes);
    }
  });
}

void queue_rows(size_t row_bytes, const Rows& rows, const Picture& from, const Picture& to,
                CUstream stream) {
  const unsigned plane = rows.plane;
  std::byte* source = row_of(from, plane, rows.first_read);
  std::byte* destination = row_of(to, plane, rows.first_written);
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = from.on_gpu ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  copy.srcDevice = device_pointer(source);
  copy.srcHost = source;
  copy.srcPitch = from.layout.stride.at(plane);
  copy.dstMemoryType = to.on_gpu ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  copy.dstDevice = device_pointer(destination);
  copy.dstHost = destination;
  copy.dstPitch = to.layout.stride.at(plane);
  copy.WidthInBytes = row_bytes;
  copy.Height = rows.count;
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
  try {
    for_all_rows(format, from, to, [&](const Rows& rows) {
      queue_rows(format.row_bytes(rows.plane), rows, from, to, stream);
    });
  } catch (...) {
    // The caller is about to let go of memory that the earlier planes' copies still use.
    driver().cuStreamSynchronize(stream);
    throw;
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

void queue_copy(const StreamFormat& format, const Picture& from, const Picture& to, const Gpu* gpu,
                CUstream stream) {
  if (format.is_video()) return queue_copy(format.video(), from, to, gpu, stream);
  const uint64_t size = from.layout.size;
  if (size == 0) return;
  if (!from.on_gpu && !to.on_gpu) {
    std::memcpy(to.base, from.base, size);
    return;
  }
  const Gpu::Scope scope(*gpu);
  if (from.on_gpu && to.on_gpu) {
    check_cuda(driver().cuMemcpyDtoDAsync(device_pointer(to.base), device_pointer(from.base), size,
                                          stream),
               "cuMemcpyDtoDAsync");
    return;
  }
  const Layout one_row{size, {}, {static_cast<uint32_t>(size)}};
  queue_rows(size, {0, 0, 0, 1}, {from.base, from.on_gpu, one_row}, {to.base, to.on_gpu, one_row},
             stream);
}

void copy_now(const StreamFormat& format, const Picture& from, const Picture& to, Gpu* gpu) {
  if (!from.on_gpu && !to.on_gpu) return queue_copy(format, from, to, nullptr, nullptr);
  const Gpu::Scope scope(*gpu);
  queue_copy(format, from, to, gpu, gpu->copy_stream());
  check_cuda(driver().cuStreamSynchronize(gpu->copy_stream()), "cuStreamSynchronize");
}

}  // namespace cudaipc
