#pragma once

#include <cuda.h>

#include <cstddef>

#include "base/export.hpp"
#include "cuda/gpu.hpp"
#include "format/stream_format.hpp"

namespace cudaipc {

// A view of one frame's pixels.
struct Picture {
  std::byte* base = nullptr;
  bool on_gpu = false;
  Layout layout;

  [[nodiscard]] std::byte* plane(unsigned index) const { return base + layout.offset.at(index); }
};

inline CUdeviceptr device_pointer(const std::byte* address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

inline std::byte* device_address(CUdeviceptr pointer) {
  return reinterpret_cast<std::byte*>(pointer);
}

// Copies between any two kinds of memory. If either is on a GPU, the copy is only queued on
// `stream` of `gpu`, and both pictures must stay as they are until it has run.
CUDAIPC_EXPORT void queue_copy(const VideoFormat& format, const Picture& from, const Picture& to,
                               const Gpu* gpu, CUstream stream);

// The same, on gpu->copy_stream(), and finished on return.
CUDAIPC_EXPORT void copy_now(const VideoFormat& format, const Picture& from, const Picture& to,
                             Gpu* gpu);

// Both again, for any kind of frame. Of a tensor they copy the rows that `from` has.
CUDAIPC_EXPORT void queue_copy(const StreamFormat& format, const Picture& from, const Picture& to,
                               const Gpu* gpu, CUstream stream);
CUDAIPC_EXPORT void copy_now(const StreamFormat& format, const Picture& from, const Picture& to,
                             Gpu* gpu);

}  // namespace cudaipc
