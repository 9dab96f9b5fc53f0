#include "dlpack.hpp"

#include <nanobind/ndarray.h>

#include <span>
#include <string>
#include <type_traits>

namespace cudaipc::python {
namespace {

using nb::dlpack::dltensor;
using nb::dlpack::dtype;

constexpr auto kUnsigned = static_cast<uint8_t>(nb::dlpack::dtype_code::UInt);
constexpr auto kSigned = static_cast<uint8_t>(nb::dlpack::dtype_code::Int);
constexpr auto kFloat = static_cast<uint8_t>(nb::dlpack::dtype_code::Float);
constexpr int32_t kCpu = nb::device::cpu::value;
constexpr int32_t kCuda = nb::device::cuda::value;

uint8_t code_of(cudaipc_dtype type) {
  if (type == CUDAIPC_DTYPE_BFLOAT16) return static_cast<uint8_t>(nb::dlpack::dtype_code::Bfloat);
  return type < CUDAIPC_DTYPE_UINT8 ? kFloat : kUnsigned;
}

// DLManagedTensor and DLManagedTensorVersioned. nanobind keeps its own to itself, and its arrays
// take the GIL when they are dropped.
struct Unversioned {
  dltensor tensor;
  void* context = nullptr;
  void (*deleter)(Unversioned*) = nullptr;
};

struct Versioned {
  uint32_t major = 1;
  uint32_t minor = 0;
  void* context = nullptr;
  void (*deleter)(Versioned*) = nullptr;
  uint64_t flags = 0;
  dltensor tensor;
};

template <typename Managed>
constexpr const char* kCapsuleName =
    std::is_same_v<Managed, Unversioned> ? "dltensor" : "dltensor_versioned";

// What one capsule points to. Its consumer owns it, and may delete it on any thread.
template <typename Managed>
struct Export {
  Managed managed{};
  ArrayView view;
  std::shared_ptr<void> owner;
};

// Null once a consumer has taken the tensor, which renames the capsule.
template <typename Managed>
Managed* unclaimed(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
}

template <typename Managed>
nb::object make_capsule(Managed header, const ArrayView& view, std::shared_ptr<void> owner) {
  auto exported = std::make_unique<Export<Managed>>(header, view, std::move(owner));
  Managed& managed = exported->managed;
  managed.context = exported.get();
  managed.deleter = [](Managed* self) { delete static_cast<Export<Managed>*>(self->context); };
  const bool on_host = view.device == CUDAIPC_HOST;
  managed.tensor = {.data = view.data,  // Not byte_offset, which some consumers ignore.
                    .device = {on_host ? kCpu : kCuda, on_host ? 0 : view.device},
                    .ndim = view.dimensions,
                    .dtype = {view.type.code, view.type.bits, view.type.lanes},
                    .shape = exported->view.shape.data(),
                    .strides = exported->view.strides.data(),
                    .byte_offset = 0};
  PyObject* capsule = PyCapsule_New(&managed, kCapsuleName<Managed>, [](PyObject* self) {
    if (auto* left = unclaimed<Managed>(self)) left->deleter(left);
  });
  if (capsule == nullptr) throw nb::python_error();
  std::ignore = exported.release();
  return nb::steal(capsule);
}

const dltensor& tensor_in(nb::handle capsule) {
  if (const auto* managed = unclaimed<Unversioned>(capsule.ptr())) return managed->tensor;
  const auto* managed = unclaimed<Versioned>(capsule.ptr());
  if (managed == nullptr || managed->major != 1) {
    throw nb::type_error("__dlpack__() did not return an unused capsule of DLPack 0 or 1");
  }
  return managed->tensor;
}

int device_of(const nb::dlpack::device& device) {
  if (device.device_type == kCpu || device.device_type == nb::device::cuda_host::value)
    return CUDAIPC_HOST;
  if (device.device_type == kCuda || device.device_type == nb::device::cuda_managed::value)
    return device.device_id;
  raise(CUDAIPC_ERROR_INVALID_ARGUMENT, "The tensor must be on the CPU or on a CUDA GPU");
}

std::string describe(dtype type, std::span<const int64_t> shape) {
  std::string text = type.code == kUnsigned ? "uint"
                     : type.code == kSigned ? "int"
                     : type.code == kFloat  ? "float"
                                            : "another type of width ";
  text += std::to_string(type.bits) + " with shape (";
  for (size_t i = 0; i < shape.size(); ++i) text += (i > 0 ? ", " : "") + std::to_string(shape[i]);
  return text + ")";
}

}  // namespace

ArrayView view_of(const cudaipc_plane& plane, int device) {
  if (plane.stride % plane.sample_bytes != 0) {
    throw nb::buffer_error("The frame's rows do not start on whole samples: use frame.copy()");
  }
  return {.data = plane.data,
          .device = device,
          .type = {kUnsigned, static_cast<uint8_t>(8 * plane.sample_bytes), 1},
          .dimensions = 3,
          .shape = {plane.rows, plane.columns, plane.channels},
          .strides = {static_cast<int64_t>(plane.stride / plane.sample_bytes), plane.channels, 1}};
}

ArrayView view_of(const cudaipc_batch_info& batch, void* data) {
  ArrayView view{.data = data,
                 .device = batch.device,
                 .type = {code_of(batch.dtype), static_cast<uint8_t>(8 * batch.sample_bytes), 1},
                 .dimensions = static_cast<int32_t>(batch.dimensions)};
  int64_t stride = 1;
  for (size_t i = batch.dimensions; i-- > 0; stride *= view.shape[i]) {
    view.shape[i] = batch.shape[i];
    view.strides[i] = stride;
  }
  return view;
}

ArrayView view_of(const cudaipc_tensor& tensor) {
  ArrayView view{.data = tensor.data,
                 .device = tensor.device,
                 .type = tensor.type,
                 .dimensions = static_cast<int32_t>(tensor.dimensions)};
  for (size_t i = 0; i < tensor.dimensions; ++i) {
    view.shape[i] = tensor.shape[i];
    view.strides[i] = tensor.strides[i] * 8 / (int64_t{tensor.type.bits} * tensor.type.lanes);
  }
  return view;
}

nb::object export_capsule(const ArrayView& view, std::shared_ptr<void> owner, bool versioned,
                          uint64_t flags) {
  if (!versioned) return make_capsule(Unversioned{}, view, std::move(owner));
  Versioned header;
  header.flags = flags;
  return make_capsule(header, view, std::move(owner));
}

cudaipc_pixels pixels_in(nb::handle capsule, const cudaipc_frame_info& format, size_t plane) {
  const dltensor& tensor = tensor_in(capsule);
  const cudaipc_plane& wanted = format.planes[plane];
  const std::array<int64_t, 3> wanted_shape{wanted.rows, wanted.columns, wanted.channels};
  const dtype wanted_type{kUnsigned, static_cast<uint8_t>(8 * wanted.sample_bytes), 1};
  const std::span<const int64_t> shape(tensor.shape, tensor.ndim);
  // Wide samples may be signed, because PyTorch can do little with its uint16 and uint32.
  const bool is_integer =
      tensor.dtype.code == kUnsigned || (tensor.dtype.code == kSigned && wanted.sample_bytes > 1);
  const size_t dimensions = wanted.channels == 1 && shape.size() == 2 ? 2 : 3;
  if (!is_integer || tensor.dtype.bits != wanted_type.bits || tensor.dtype.lanes != 1 ||
      !std::ranges::equal(shape, std::span(wanted_shape).first(dimensions))) {
    const std::string text =
        (format.plane_count > 1 ? "Plane " + std::to_string(plane) + " of a " : "A ") +
        format.format + " frame must be " + describe(wanted_type, wanted_shape) +
        ", but the tensor is " + describe(tensor.dtype, shape);
    raise(CUDAIPC_ERROR_INVALID_ARGUMENT, text.c_str());
  }
  std::array<int64_t, 3> strides{int64_t{wanted.columns} * wanted.channels, wanted.channels, 1};
  if (tensor.strides != nullptr) std::copy_n(tensor.strides, dimensions, strides.begin());
  return {.data = static_cast<const char*>(tensor.data) + tensor.byte_offset,
          .device = device_of(tensor.device),
          .row_stride = strides[0] * wanted.sample_bytes,
          .column_stride = strides[1] * wanted.sample_bytes,
          .channel_stride = strides[2] * wanted.sample_bytes};
}

cudaipc_tensor tensor_of(nb::handle capsule) {
  const dltensor& given = tensor_in(capsule);
  cudaipc_tensor tensor{};
  tensor.data = static_cast<char*>(given.data) + given.byte_offset;
  tensor.device = device_of(given.device);
  tensor.type = {given.dtype.code, given.dtype.bits, given.dtype.lanes};
  tensor.dimensions = given.ndim;
  if (tensor.dimensions > CUDAIPC_MAX_DIMENSIONS) return tensor;  // The library refuses it.
  const int64_t element_bytes = given.dtype.bits * given.dtype.lanes / 8;
  int64_t dense_stride = 1;
  for (size_t i = tensor.dimensions; i-- > 0; dense_stride *= given.shape[i]) {
    tensor.shape[i] = given.shape[i];
    tensor.strides[i] =
        element_bytes * (given.strides != nullptr ? given.strides[i] : dense_stride);
  }
  return tensor;
}

}  // namespace cudaipc::python
