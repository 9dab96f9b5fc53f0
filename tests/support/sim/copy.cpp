// cuMemcpy*. A copy runs as late, and makes its caller wait as little, as CUDA allows.
#include <cstring>
#include <optional>
#include <vector>

#include "call.hpp"
#include "stream.hpp"
#include "surface.hpp"

using namespace cudaipc::sim;

namespace {

// Stands for the stream of the calls that take none.
constexpr std::nullopt_t kSynchronous = std::nullopt;

void copy_rows(const Surface& to, const Surface& from, const Extent& extent) {
  for (std::size_t y = 0; y < extent.height; ++y)
    std::memmove(to.row(y), from.row(y), extent.width);
}

void copy(const Place& destination, const Place& source, const Extent& extent,
          std::optional<CUstream> handle) {
  const Stream stream = find_stream(handle.value_or(nullptr));
  if (extent.empty()) return;
  const Surface to(destination, extent, Use::kWrite, stream.context->device());
  Surface from(source, extent, Use::kRead, stream.context->device());

  // The caller may reuse pageable memory as soon as an upload from it returns.
  std::shared_ptr<std::vector<std::byte>> staging;
  if (from.pageable() && to.on_device()) {
    staging = std::make_shared<std::vector<std::byte>>(extent.width * extent.height);
    const Surface original = from;
    from.data = staging->data();
    from.pitch = extent.width;
    copy_rows(from, original, extent);
  }
  const Marker done = stream.submit([to, from, extent, staging, context = stream.context] {
    if (to.removed() || from.removed()) {
      context->fault("memory was unmapped before a queued copy ran");
    } else {
      copy_rows(to, from, extent);
    }
  });
  // Even the "synchronous" calls wait only until the host's memory is no longer in use.
  const bool uses_host_memory = !to.on_device() || (!from.on_device() && !staging);
  if (!handle && uses_host_memory) stream.wait(done);
}

Place host(const void* pointer) {
  return {
      .type = CU_MEMORYTYPE_HOST, .address = reinterpret_cast<CUdeviceptr>(pointer), .pitch = 0};
}

Place device(CUdeviceptr address) {
  return {.type = CU_MEMORYTYPE_DEVICE, .address = address, .pitch = 0};
}

Place unified(CUdeviceptr address) {
  return {.type = CU_MEMORYTYPE_UNIFIED, .address = address, .pitch = 0};
}

Place rows(CUmemorytype type, const void* pointer, CUdeviceptr address, std::size_t pitch,
           std::size_t x, std::size_t y) {
  require(
      type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED,
      CUDA_ERROR_INVALID_VALUE, "the memory type is not host, device or unified");
  const CUdeviceptr base = type == CU_MEMORYTYPE_HOST ? host(pointer).address : address;
  return {.type = type, .address = base + y * pitch + x, .pitch = pitch};
}

CUresult copy_1d(const char* name, const Place& to, const Place& from, std::size_t size,
                 std::optional<CUstream> stream) {
  return call(name, Needs::kContext, [&] { copy(to, from, {.width = size, .height = 1}, stream); });
}

CUresult copy_2d(const char* name, const CUDA_MEMCPY2D* request, std::optional<CUstream> stream) {
  return call(name, Needs::kContext, [&] {
    const CUDA_MEMCPY2D& r = out(request);
    copy(rows(r.dstMemoryType, r.dstHost, r.dstDevice, r.dstPitch, r.dstXInBytes, r.dstY),
         rows(r.srcMemoryType, r.srcHost, r.srcDevice, r.srcPitch, r.srcXInBytes, r.srcY),
         {.width = r.WidthInBytes, .height = r.Height}, stream);
  });
}

}  // namespace

CUresult cuMemcpy2D(const CUDA_MEMCPY2D* request) {
  return copy_2d(__func__, request, kSynchronous);
}

CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D* request) {
  return copy_2d(__func__, request, kSynchronous);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* request, CUstream stream) {
  return copy_2d(__func__, request, stream);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy_1d(__func__, unified(to), unified(from), size, kSynchronous);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy_1d(__func__, unified(to), unified(from), size, stream);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy_1d(__func__, device(to), device(from), size, kSynchronous);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy_1d(__func__, device(to), device(from), size, stream);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return copy_1d(__func__, device(to), host(from), size, kSynchronous);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return copy_1d(__func__, device(to), host(from), size, stream);
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return copy_1d(__func__, host(to), device(from), size, kSynchronous);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy_1d(__func__, host(to), device(from), size, stream);
}
