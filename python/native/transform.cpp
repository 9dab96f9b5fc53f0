#include "transform.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <functional>
#include <map>

#include "arrays.hpp"

namespace cudaipc::python {
namespace {

using namespace nb::literals;
using Three = std::array<float, 3>;

Transform open_transform(std::pair<uint32_t, uint32_t> size, int fit, const std::string& format,
                         int layout, int dtype, const std::array<Three, 3>& mean_std_pad,
                         int filter, bool antialias, int rotate, bool flip, uint32_t threads) {
  cudaipc_transform_options options = CUDAIPC_TRANSFORM_OPTIONS_INIT;
  std::tie(options.width, options.height) = size;
  options.fit = static_cast<cudaipc_fit>(fit);
  options.format = format.c_str();
  options.layout = static_cast<cudaipc_layout>(layout);
  options.dtype = static_cast<cudaipc_dtype>(dtype);
  std::ranges::copy(mean_std_pad[0], options.mean);
  std::ranges::copy(mean_std_pad[1], options.std);
  std::ranges::copy(mean_std_pad[2], options.pad);
  options.filter = static_cast<cudaipc_filter>(filter);
  options.antialias = antialias ? 1 : 0;
  options.rotate = rotate;
  options.flip = flip ? 1 : 0;
  options.threads = threads;
  cudaipc_transform* handle = nullptr;
  check(cudaipc_transform_open(&options, &handle));
  return {{handle, cudaipc_transform_close}, "The Transform is closed", nullptr};
}

cudaipc_view cropped_view(nb::handle crop, size_t row) {
  std::array<double, 5> numbers{};
  constexpr double kMostFrames = 1e15;
  if (!nb::try_cast(crop, numbers) ||
      !(numbers[0] >= 0 && numbers[0] < kMostFrames && std::trunc(numbers[0]) == numbers[0])) {
    const std::string text = "Row " + std::to_string(row) +
                             ": A crop is five numbers: a frame's position in the list, which "
                             "counts from 0, and then x0, y0, x1 and y1.";
    raise(CUDAIPC_ERROR_INVALID_ARGUMENT, text.c_str());
  }
  return {
      static_cast<size_t>(numbers[0]), 1, {numbers[1], numbers[2], numbers[3], numbers[4]}, 0, 0};
}

// Each frame once, in an order that all threads share, with the streams that may be writing it.
using Sources = std::map<std::shared_ptr<FrameOwner>, std::vector<cudaipc_stream>>;

cudaipc_status run_on_locked(const Sources& sources, const std::function<cudaipc_status()>& call) {
  std::vector<std::unique_lock<std::mutex>> locks(sources.size());
  auto lock = locks.begin();
  for (const auto& [owner, writers] : sources) {
    if (const cudaipc_status status = owner->lock_after(writers, *lock++)) return status;
  }
  return call();
}

// `turns` and `flips` are empty, or have a value for each row. `array` is an address and a size, or
// zeros for the transform's own memory.
Batch run(const Transform& self, const std::vector<const Frame*>& frames,
          const std::optional<nb::list>& crops, const std::vector<int>& turns,
          const std::vector<int>& flips, std::pair<uintptr_t, size_t> array, intptr_t stream) {
  const size_t rows = crops ? crops->size() : frames.size();
  std::vector<cudaipc_view> views(rows + 1);  // Never empty, since NULL means something else.
  for (size_t row = 0; row < rows; ++row) {
    views[row] = crops ? cropped_view((*crops)[row], row) : cudaipc_view{row, 0, {}, 0, 0};
    if (!turns.empty()) views[row].rotate = turns.at(row);
    if (!flips.empty()) views[row].flip = flips.at(row);
  }
  Sources sources;
  std::vector<cudaipc_frame*> handles;
  handles.reserve(frames.size());
  for (const Frame* frame : frames) {
    if (frame->is_released()) {
      const std::string text =
          "frames[" + std::to_string(handles.size()) + "] has been released or published";
      raise(CUDAIPC_ERROR_CLOSED, text.c_str());
    }
    sources[frame->owner()] = frame->writers();
    handles.push_back(frame->owner()->handle);
  }
  auto batch = std::make_shared<BatchOwner>();
  check(without_gil([&, transform = self.handle()] {
    return run_on_locked(sources, [&] {
      return cudaipc_transform_run_into(transform.get(), handles.data(), handles.size(),
                                        views.data(), rows, reinterpret_cast<void*>(array.first),
                                        array.second, stream_from(stream), &batch->handle);
    });
  }));
  return Batch(std::move(batch));
}

}  // namespace

void bind_transform(nb::module_& module) {
  module.def("open_transform", open_transform);
  nb::class_<Transform>(module, "Transform")
      .def_prop_ro("closed", &Transform::closed)
      .def("close", &Transform::close)
      .def("run", run, "frames"_a, "crops"_a.none(), "turns"_a, "flips"_a, "array"_a, "stream"_a);
}

}  // namespace cudaipc::python
