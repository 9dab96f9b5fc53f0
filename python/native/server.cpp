#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include "video.hpp"

namespace cudaipc::python {
namespace {

using namespace nb::literals;
using Server = Endpoint<cudaipc_server>;

Server open_server(const nb::bytes& path, const nb::bytes& address, const VideoOptions& reading,
                   int ipc_mode, uint32_t perms, uint32_t max_clients, bool on_demand,
                   uint64_t max_frames, uint64_t memory_budget) {
  const cudaipc_video_options video = video_options(reading);
  cudaipc_server_options options = CUDAIPC_SERVER_OPTIONS_INIT;
  options.video = &video;
  options.ipc_mode = static_cast<cudaipc_ipc_mode>(ipc_mode);
  options.perms = perms;
  options.max_clients = max_clients;
  options.on_demand = on_demand ? 1 : 0;
  options.max_frames = max_frames;
  options.memory_budget = memory_budget;
  cudaipc_server* handle = nullptr;
  check(without_gil([&, file = path.c_str(), socket = address.c_str()] {
    return cudaipc_server_open(file, socket, &options, &handle);
  }));
  return {{handle, cudaipc_server_close}, "The FrameStore is closed", cudaipc_server_take_warning};
}

cudaipc_server_stats stats_of(const Server& self) {
  cudaipc_server_stats stats{};
  stats.struct_size = sizeof stats;
  check(cudaipc_server_get_stats(self.handle().get(), &stats));
  return stats;
}

nb::str damage_of(const Server& self) {
  const char* text = stats_of(self).warning;
  return lenient_text(text != nullptr ? text : "");
}

}  // namespace

void bind_server(nb::module_& module) {
  module.def("open_server", open_server);
  nb::class_<Server>(module, "Server")
      .def("close", &Server::close)
      .def("estimated_bytes", [](const Server& self) { return stats_of(self).estimated_bytes; })
      .def("damage", damage_of)
      .def("log_warnings", &Server::log_warnings)
      .def("wait_listening",
           [](const Server& self) { self.wait(std::nullopt, cudaipc_server_wait_listening); });
}

}  // namespace cudaipc::python
