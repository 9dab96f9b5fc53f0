#include "memory/pixel_copier.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstring>

#include "base/error.hpp"
#include "cuda/driver.hpp"
#include "cuda/pending_work.hpp"

namespace cudaipc {
namespace {

// Rows of bytes, on the host or on the GPU whose context is current.
struct Rows {
  const void* data;
  size_t stride;
  bool on_gpu;
};

size_t row_bytes_of(const cudaipc_plane& plane) {
  return size_t{plane.columns} * plane.channels * plane.sample_bytes;
}

// The stride of a dimension that has one entry means nothing.
bool has_solid_rows(const cudaipc_pixels& from, const cudaipc_plane& shape) {
  return (shape.channels == 1 || from.channel_stride == shape.sample_bytes) &&
         (shape.columns == 1 || from.column_stride == int64_t{shape.channels} * shape.sample_bytes);
}

bool suits_driver_copy(const cudaipc_pixels& from, const cudaipc_plane& shape) {
  return has_solid_rows(from, shape) &&
         from.row_stride >= static_cast<int64_t>(row_bytes_of(shape)) && from.row_stride <= INT_MAX;
}

void synchronize(CUstream stream) {
  check_cuda(driver().cuStreamSynchronize(stream), "cuStreamSynchronize");
}

void driver_copy(const Rows& from, const Rows& to, size_t row_bytes, size_t rows, CUstream stream) {
  CUDA_MEMCPY2D job{};
  job.srcMemoryType = from.on_gpu ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  job.srcDevice = reinterpret_cast<CUdeviceptr>(from.data);
  job.srcHost = from.data;
  job.srcPitch = from.stride;
  job.dstMemoryType = to.on_gpu ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  job.dstDevice = reinterpret_cast<CUdeviceptr>(to.data);
  job.dstHost = const_cast<void*>(to.data);
  job.dstPitch = to.stride;
  job.WidthInBytes = row_bytes;
  job.Height = rows;
  if (from.on_gpu && to.on_gpu && from.stride == row_bytes && to.stride == row_bytes) {
    check_cuda(driver().cuMemcpyDtoDAsync(job.dstDevice, job.srcDevice, row_bytes * rows, stream),
               "cuMemcpyDtoDAsync");
  } else {
    check_cuda(driver().cuMemcpy2DAsync(&job, stream), "cuMemcpy2DAsync");
  }
  synchronize(stream);
}

template <size_t kSampleBytes>
void pack_row(const std::byte* row, const cudaipc_pixels& from, const cudaipc_plane& shape,
              std::byte* to) {
  for (int64_t column = 0; column < shape.columns; ++column) {
    for (int64_t channel = 0; channel < shape.channels; ++channel, to += kSampleBytes) {
      std::memcpy(to, row + column * from.column_stride + channel * from.channel_stride,
                  kSampleBytes);
    }
  }
}

void pack_on_host(const cudaipc_pixels& from, const cudaipc_plane& to) {
  const bool solid = has_solid_rows(from, to);
  const auto pack = to.sample_bytes == 1   ? pack_row<1>
                    : to.sample_bytes == 2 ? pack_row<2>
                                           : pack_row<4>;
  for (int64_t row = 0; row < to.rows; ++row) {
    const std::byte* source = static_cast<const std::byte*>(from.data) + row * from.row_stride;
    std::byte* target = static_cast<std::byte*>(to.data) + row * to.stride;
    if (solid) {
      std::memcpy(target, source, row_bytes_of(to));
    } else {
      pack(source, from, to, target);
    }
  }
}

// Downloads every byte from the plane's lowest to its highest, and describes the plane there.
cudaipc_pixels download(cudaipc_pixels from, const cudaipc_plane& shape, Bytes& buffer,
                        CUstream stream) {
  int64_t lowest = 0;
  int64_t end = shape.sample_bytes;
  for (const int64_t reach :
       {from.row_stride * (shape.rows - 1), from.column_stride * (shape.columns - 1),
        from.channel_stride * (shape.channels - 1)}) {
    (reach < 0 ? lowest : end) += reach;
  }
  buffer.resize(end - lowest);
  driver_copy({static_cast<const std::byte*>(from.data) + lowest, buffer.size(), true},
              {buffer.data(), buffer.size(), false}, buffer.size(), 1, stream);
  from.data = buffer.data() - lowest;
  from.device = CUDAIPC_HOST;
  return from;
}

template <size_t kUnitBytes>
std::byte* pack_tensor(const PackTensorJob& job, size_t axis, const std::byte* from,
                       std::byte* to) {
  if (axis == 0 && job.stride[0] == kUnitBytes) {
    return std::copy_n(from, job.size[0] * kUnitBytes, to);
  }
  for (int64_t index = 0; index < job.size[axis]; ++index) {
    const std::byte* entry = from + index * job.stride[axis];
    to = axis == 0 ? std::copy_n(entry, kUnitBytes, to)
                   : pack_tensor<kUnitBytes>(job, axis - 1, entry, to);
  }
  return to;
}

void pack_on_host(const PackTensorJob& job, const void* from, std::byte* to) {
  constexpr std::array kByUnit{pack_tensor<1>, pack_tensor<2>, pack_tensor<4>, pack_tensor<8>};
  kByUnit.at(std::countr_zero(job.unit_bytes))(job, PackTensorJob::kDimensions - 1,
                                               static_cast<const std::byte*>(from), to);
}

// Downloads every byte from the tensor's lowest to its highest, and returns its first element.
const std::byte* download(const PackTensorJob& job, Bytes& buffer, CUstream stream) {
  int64_t lowest = 0;
  int64_t end = job.unit_bytes;
  for (size_t axis = 0; axis < PackTensorJob::kDimensions; ++axis) {
    const int64_t reach = job.stride[axis] * (job.size[axis] - 1);
    (reach < 0 ? lowest : end) += reach;
  }
  buffer.resize(end - lowest);
  driver_copy({device_address(job.from) + lowest, buffer.size(), true},
              {buffer.data(), buffer.size(), false}, buffer.size(), 1, stream);
  return buffer.data() - lowest;
}

// A stream of `source` whose work comes after that of `stream`, which may stand for none or all.
CUstream stream_after(const std::shared_ptr<Gpu>& source, cudaipc_stream stream) {
  if (is_real_stream(stream)) return stream;
  PendingWork writers(source);
  writers.add(stream);
  writers.finish();
  return source->copy_stream();
}

}  // namespace

void PixelCopier::copy(const cudaipc_tensor& from, std::byte* to, cudaipc_stream stream) {
  const PackTensorJob job = plan_pack(from, to);
  const uint32_t bytes = job.units * job.unit_bytes;
  const cudaipc_plane one_row{to, 1, bytes, 1, 1, bytes};
  if (job.size[0] == job.units && job.stride[0] == job.unit_bytes) {
    return copy({from.data, from.device, bytes, 1, 1}, one_row, stream);
  }
  const void* on_host = from.data;
  if (from.device != CUDAIPC_HOST) {
    const std::shared_ptr<Gpu>& source = gpu_of(from.device);
    const Gpu::Scope scope(*source);
    stream = stream_after(source, stream);
    if (source == gpu_ && kernels() != nullptr) {
      kernels()->pack(job, stream);
      return synchronize(stream);
    }
    on_host = download(job, downloaded_, stream);
  }
  if (!gpu_) return pack_on_host(job, on_host, to);
  packed_.resize(bytes);
  pack_on_host(job, on_host, packed_.data());
  copy_from_host({packed_.data(), CUDAIPC_HOST, bytes, 1, 1}, one_row);
}

void PixelCopier::copy(const cudaipc_pixels& from, const cudaipc_plane& to, cudaipc_stream stream) {
  if (from.device == CUDAIPC_HOST) return copy_from_host(from, to);

  const std::shared_ptr<Gpu>& source = gpu_of(from.device);
  const Gpu::Scope scope(*source);
  stream = stream_after(source, stream);
  if ((source == gpu_ || !gpu_) && suits_driver_copy(from, to)) {
    driver_copy({from.data, static_cast<size_t>(from.row_stride), true},
                {to.data, to.stride, gpu_ != nullptr}, row_bytes_of(to), to.rows, stream);
  } else if (source == gpu_ && kernels() != nullptr) {
    kernels()->pack(from, to, stream);
    synchronize(stream);
  } else {
    copy_from_host(download(from, to, downloaded_, stream), to);
  }
}

void PixelCopier::copy_from_host(const cudaipc_pixels& from, const cudaipc_plane& to) {
  if (!gpu_) return pack_on_host(from, to);
  const size_t row_bytes = row_bytes_of(to);
  Rows rows{from.data, static_cast<size_t>(from.row_stride), false};
  if (!suits_driver_copy(from, to)) {
    packed_.resize(row_bytes * to.rows);
    pack_on_host(from,
                 {packed_.data(), to.rows, to.columns, to.channels, to.sample_bytes, row_bytes});
    rows = {packed_.data(), row_bytes, false};
  }
  const Gpu::Scope scope(*gpu_);
  driver_copy(rows, {to.data, to.stride, true}, row_bytes, to.rows, gpu_->copy_stream());
}

const std::shared_ptr<Gpu>& PixelCopier::gpu_of(int device) {
  if (gpu_ && gpu_->device() == device) return gpu_;
  const auto is_elsewhere = [&] { return !other_gpu_ || other_gpu_->device() != device; };
  if (is_elsewhere() && context_ != nullptr) other_gpu_ = Gpu::adopt(context_);
  if (is_elsewhere()) other_gpu_ = Gpu::primary(device);
  return other_gpu_;
}

const CopyKernels* PixelCopier::kernels() {
  if (!kernels_) kernels_ = CopyKernels::load(gpu_, warnings_);
  return kernels_->get();
}

}  // namespace cudaipc
