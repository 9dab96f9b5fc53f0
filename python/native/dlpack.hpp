#pragma once

#include <array>
#include <memory>

#include "calls.hpp"

// Arrays to and from DLPack capsules.
namespace cudaipc::python {

inline constexpr uint64_t kReadOnlyFlag = 1;
inline constexpr uint64_t kCopiedFlag = 2;

// Describes an array of samples. It is a plain value, and owns no memory.
struct ArrayView {
  static constexpr size_t kMaxDimensions = CUDAIPC_MAX_DIMENSIONS;

  void* data = nullptr;
  int device = CUDAIPC_HOST;
  cudaipc_element_type type{};
  int32_t dimensions = 0;
  std::array<int64_t, kMaxDimensions> shape{};
  std::array<int64_t, kMaxDimensions> strides{};  // In samples.
};

ArrayView view_of(const cudaipc_plane& plane, int device);
ArrayView view_of(const cudaipc_batch_info& batch, void* data);
ArrayView view_of(const cudaipc_tensor& tensor);

// The consumer may drop `owner` on any thread, without the GIL. Only a versioned capsule has flags.
nb::object export_capsule(const ArrayView& view, std::shared_ptr<void> owner, bool versioned,
                          uint64_t flags);

// The pixels in `capsule`, which must outlive them. Raises unless they have the plane's shape.
cudaipc_pixels pixels_in(nb::handle capsule, const cudaipc_frame_info& format, size_t plane);
// The tensor in `capsule`, which must outlive it.
cudaipc_tensor tensor_of(nb::handle capsule);

}  // namespace cudaipc::python
