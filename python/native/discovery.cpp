#include "discovery.hpp"

#include <nanobind/stl/vector.h>

namespace cudaipc::python {
namespace {

nb::tuple fields_of(const cudaipc_found_stream& found) {
  return nb::make_tuple(nb::bytes(found.address), static_cast<int>(found.state),
                        lenient_text(found.problem != nullptr ? found.problem : ""),
                        lenient_text(found.caps), static_cast<int>(found.ipc_mode), found.rate,
                        seconds_or_none(found.frame_age), found.published, found.history,
                        found.num_clients);
}

nb::list discover(const std::vector<nb::bytes>& folders, int64_t answer_ms) {
  std::vector<const char*> paths;
  paths.reserve(folders.size());
  for (const nb::bytes& folder : folders) paths.push_back(folder.c_str());
  cudaipc_discovery* opened = nullptr;
  check(without_gil(
      [&] { return cudaipc_discovery_open(paths.data(), paths.size(), answer_ms, &opened); }));
  const Endpoint<cudaipc_discovery> discovery({opened, cudaipc_discovery_close}, "", nullptr);
  nb::list streams;
  for (;;) {
    const cudaipc_found_stream* found = nullptr;
    discovery.wait(std::nullopt, [&](cudaipc_discovery* handle, int64_t timeout_ms) {
      const cudaipc_status status = cudaipc_discovery_next(handle, timeout_ms, &found);
      return status == CUDAIPC_END_OF_STREAM ? CUDAIPC_OK : status;
    });
    if (found == nullptr) return streams;
    streams.append(fields_of(*found));
  }
}

}  // namespace

void bind_discovery(nb::module_& module) {
  module.def("discover", discover);
}

}  // namespace cudaipc::python
