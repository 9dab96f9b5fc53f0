// cuMemset*. As in CUDA, none of them waits, whatever its name.
#include <algorithm>

#include "call.hpp"
#include "stream.hpp"
#include "surface.hpp"

using namespace cudaipc::sim;

namespace {

template <typename Element>
CUresult fill(const char* name, CUdeviceptr address, std::size_t pitch, Element value,
              std::size_t count, std::size_t height, CUstream handle) {
  return call(name, Needs::kContext, [&] {
    const Stream stream = find_stream(handle);
    const Extent extent{.width = count * sizeof value, .height = height};
    if (extent.empty()) return;
    require(address % sizeof value == 0 && (height == 1 || pitch % sizeof value == 0),
            CUDA_ERROR_INVALID_VALUE, "the address or the pitch is not aligned to the element");
    const Surface to({.type = CU_MEMORYTYPE_DEVICE, .address = address, .pitch = pitch}, extent,
                     Use::kWrite, stream.context->device());
    stream.submit([to, value, count, height, context = stream.context] {
      if (to.removed()) return context->fault("memory was unmapped before a queued fill ran");
      for (std::size_t y = 0; y < height; ++y) {
        std::fill_n(reinterpret_cast<Element*>(to.row(y)), count, value);
      }
    });
  });
}

}  // namespace

#define DEFINE_FILLS(bits, Element)                                                          \
  CUresult cuMemsetD##bits(CUdeviceptr address, Element value, size_t count) {               \
    return fill(__func__, address, 0, value, count, 1, nullptr);                             \
  }                                                                                          \
  CUresult cuMemsetD##bits##Async(CUdeviceptr address, Element value, size_t count,          \
                                  CUstream stream) {                                         \
    return fill(__func__, address, 0, value, count, 1, stream);                              \
  }                                                                                          \
  CUresult cuMemsetD2D##bits(CUdeviceptr address, size_t pitch, Element value, size_t count, \
                             size_t height) {                                                \
    return fill(__func__, address, pitch, value, count, height, nullptr);                    \
  }                                                                                          \
  CUresult cuMemsetD2D##bits##Async(CUdeviceptr address, size_t pitch, Element value,        \
                                    size_t count, size_t height, CUstream stream) {          \
    return fill(__func__, address, pitch, value, count, height, stream);                     \
  }

DEFINE_FILLS(8, unsigned char)
DEFINE_FILLS(16, unsigned short)
DEFINE_FILLS(32, unsigned int)
