#include "arrays.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <span>

#include "dlpack.hpp"

namespace cudaipc::python {
namespace {

template <auto kField>
std::optional<uint64_t> optional_field(const Frame& frame) {
  const uint64_t value = frame.info.*kField;
  return value != CUDAIPC_NONE ? std::optional(value) : std::nullopt;
}

template <auto kField>
auto field(const Frame& frame) {
  return frame.info.*kField;
}

template <auto kField>
bool flag(const Frame& frame) {
  return frame.info.*kField != 0;
}

template <auto kField>
nb::str text(const Frame& frame) {
  return lenient_text((frame.*kField).c_str());
}

nb::list planes_of(const Frame& frame) {
  nb::list planes;
  for (const cudaipc_plane& plane : std::span(frame.info.planes, frame.info.plane_count)) {
    planes.append(nb::make_tuple(nb::make_tuple(plane.rows, plane.columns, plane.channels),
                                 plane.sample_bytes, plane.stride));
  }
  return planes;
}

nb::object tensor_type_of(const Frame& frame) {
  if (frame.info.dtype == nullptr) return nb::none();
  const cudaipc_tensor& tensor = frame.info.tensor;
  nb::list shape;
  for (const int64_t size : std::span(tensor.shape, tensor.dimensions)) shape.append(size);
  return nb::make_tuple(frame.info.dtype, nb::tuple(shape));
}

bool is_one_array(const Frame& frame) {
  return frame.info.dtype != nullptr || frame.info.plane_count == 1;
}

// A tensor counts as plane 0.
uintptr_t address_of(const Frame& frame, size_t plane, intptr_t stream) {
  frame.owner()->remember(stream_from(stream));
  if (frame.info.dtype != nullptr) return reinterpret_cast<uintptr_t>(frame.info.tensor.data);
  if (plane >= frame.info.plane_count) throw nb::index_error("No such plane");
  return reinterpret_cast<uintptr_t>(frame.info.planes[plane].data);
}

nb::list writers_of(const Frame& frame) {
  nb::list streams;
  for (cudaipc_stream stream : frame.writers()) streams.append(reinterpret_cast<intptr_t>(stream));
  return streams;
}

template <typename Make>
Frame derive(const Frame& frame, const Make& make) {
  auto copy = std::make_shared<FrameOwner>();
  check(without_gil([&, original = frame.owner(), streams = frame.writers()] {
    return original->after(streams, [&] { return make(original->handle, &copy->handle); });
  }));
  Frame made(std::move(copy));
  made.info.discont = frame.info.discont;
  return made;
}

nb::tuple shape_of(const Batch& batch) {
  nb::list shape;
  for (const uint32_t size : std::span(batch.info.shape, batch.info.dimensions)) shape.append(size);
  return nb::tuple(shape);
}

nb::tuple placement_of(const Batch& batch, size_t row) {
  const auto [transposed, scale, offset, crop] = batch.placement(row);
  return nb::make_tuple(transposed, std::to_array(scale), std::to_array(offset),
                        std::to_array(crop));
}

}  // namespace

Frame::Frame(std::shared_ptr<FrameOwner> owned)
    : Share(std::move(owned), "The frame has been released or published"),
      info(*cudaipc_frame_get_basic_info(owner()->handle)),
      format(info.format),
      colorimetry(info.colorimetry),
      caps(info.caps),
      metas(owner()->handle) {}

std::vector<cudaipc_stream> Frame::writers() const {
  const std::vector<cudaipc_stream>& streams = owner()->streams();
  return info.writable != 0 ? streams : std::vector<cudaipc_stream>();
}

Frame Frame::copy(bool to_host) const {
  return derive(*this, to_host ? cudaipc_frame_download : cudaipc_frame_copy);
}

Frame Frame::convert(const std::string& to_format) const {
  return derive(*this, [&](cudaipc_frame* original, cudaipc_frame** converted) {
    return cudaipc_frame_convert(original, to_format.c_str(), converted);
  });
}

nb::object Frame::export_plane(size_t plane, intptr_t stream, bool versioned, bool copied) const {
  address_of(*this, plane, stream);
  const ArrayView view =
      info.dtype != nullptr ? view_of(info.tensor) : view_of(info.planes[plane], info.device);
  return export_capsule(view, owner(), versioned,
                        (info.writable != 0 ? 0 : kReadOnlyFlag) | (copied ? kCopiedFlag : 0));
}

Batch::Batch(std::shared_ptr<BatchOwner> owned)
    : Share(std::move(owned), "The batch has been released"),
      info(*cudaipc_batch_get_info(owner()->handle)),
      format(info.format) {}

void* Batch::data(intptr_t stream) const {
  void* data = nullptr;
  check(without_gil([&data, stream, held = owner()] {
    return cudaipc_batch_get_data(held->handle, stream_from(stream), &data);
  }));
  return data;
}

nb::object Batch::export_array(intptr_t stream, intptr_t lasting_stream, bool versioned) const {
  const ArrayView view = view_of(info, data(stream));
  owner()->remember(stream_from(lasting_stream));
  return export_capsule(view, owner(), versioned, 0);
}

void Batch::release_pixels(intptr_t stream, intptr_t lasting_stream) {
  for (size_t row = 0; !is_released() && row < size_t{info.streams} * info.frames; ++row) {
    cudaipc_placement found{};
    const bool has_frame = cudaipc_batch_get_placement(owner()->handle, row, &found) == CUDAIPC_OK;
    kept_placements_.push_back(has_frame ? std::optional(found) : std::nullopt);
  }
  release(stream, lasting_stream);
}

cudaipc_placement Batch::placement(size_t row) const {
  cudaipc_placement found{};
  if (!is_released()) {
    check(cudaipc_batch_get_placement(owner()->handle, row, &found));
    return found;
  }
  if (const auto& kept = kept_placements_.at(row)) return *kept;
  raise(CUDAIPC_ERROR_INVALID_ARGUMENT, "That row has no frame. Skip the rows that are not valid.");
}

void bind_arrays(nb::module_& module) {
  using Info = cudaipc_frame_info;
  nb::class_<Frame>(module, "Frame")
      .def_prop_ro("index", optional_field<&Info::index>)
      .def_prop_ro("clock_time", optional_field<&Info::clock_time>)
      .def_prop_ro("pts", optional_field<&Info::pts>)
      .def_prop_ro("dts", optional_field<&Info::dts>)
      .def_prop_ro("duration", optional_field<&Info::duration>)
      .def_prop_ro("offset", optional_field<&Info::offset>)
      .def_prop_ro("flags", field<&Info::flags>)
      .def_prop_ro("discont", flag<&Info::discont>)
      .def_prop_ro("copied", flag<&Info::copied>)
      .def_prop_ro("writable", flag<&Info::writable>)
      .def_prop_ro("unprotected", flag<&Info::unprotected>)
      .def_prop_ro("device", field<&Info::device>)
      .def_prop_ro("width", field<&Info::width>)
      .def_prop_ro("height", field<&Info::height>)
      .def_prop_ro("plane_count", field<&Info::plane_count>)
      .def_prop_ro("is_one_array", is_one_array)
      .def_prop_ro("format", text<&Frame::format>)
      .def_prop_ro("colorimetry", text<&Frame::colorimetry>)
      .def_prop_ro("caps", text<&Frame::caps>)
      .def_prop_ro("stream", field<&Info::stream>)
      .def_prop_ro("source",
                   [](const Frame& frame) {
                     return nb::make_tuple(frame.info.source.stream, frame.info.source.index);
                   })
      .def_prop_ro("tensor", tensor_type_of)
      .def("planes", planes_of)
      .def("metas", [](const Frame& frame) { return frame.metas.to_python(); })
      .def("writers", writers_of)
      .def("mark_discont", [](Frame& frame) { frame.info.discont = 1; })
      .def("address", address_of)
      .def("export", &Frame::export_plane)
      .def("copy", &Frame::copy)
      .def("convert", &Frame::convert)
      .def("release", &Frame::release);

  nb::class_<Batch>(module, "Batch")
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("dtype", [](const Batch& batch) { return static_cast<int>(batch.info.dtype); })
      .def_prop_ro("device", [](const Batch& batch) { return batch.info.device; })
      .def_prop_ro("format", [](const Batch& batch) { return batch.format.c_str(); })
      .def("address",
           [](const Batch& batch, intptr_t stream, intptr_t lasting_stream) {
             void* data = batch.data(stream);
             batch.owner()->remember(stream_from(lasting_stream));
             return reinterpret_cast<uintptr_t>(data);
           })
      .def("placement", placement_of)
      .def("export", &Batch::export_array)
      .def("release", &Batch::release_pixels);
}

}  // namespace cudaipc::python
