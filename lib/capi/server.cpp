#include "serve/server.hpp"

#include "capi/boundary.hpp"

using namespace cudaipc;
using namespace cudaipc::capi;

// The caller's handle of a server, which any thread may use.
struct cudaipc_server {
  explicit cudaipc_server(ServerOptions options) : session(std::move(options)) {}

  ProcessStamp stamp;
  Server session;
};

cudaipc_status cudaipc_server_open(const char* path, const char* address,
                                   const cudaipc_server_options* options, cudaipc_server** server) {
  return guarded([&] {
    auto& result = result_at(server);
    require(path != nullptr && address != nullptr, "The path or the address is NULL");
    const auto given = with_defaults(CUDAIPC_SERVER_OPTIONS_INIT, options);
    require(given.perms <= 0777, "perms must be a file mode, such as octal 660");
    ServerOptions serving(with_defaults(CUDAIPC_VIDEO_OPTIONS_INIT, given.video));
    serving.path = path;
    serving.address = address;
    serving.transport = wanted_transport(given.ipc_mode);
    serving.perms = given.perms;
    serving.max_clients = given.max_clients;
    serving.memory_budget = given.memory_budget;
    serving.max_frames = given.max_frames;
    serving.on_demand = given.on_demand != 0;
    result = new cudaipc_server(std::move(serving));
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_server_wait_listening(cudaipc_server* server, int64_t timeout_ms) {
  return guarded([&] {
    if (usable(server).session.wait_until_listening(deadline_of(timeout_ms))) return CUDAIPC_OK;
    return report(CUDAIPC_TIMED_OUT, "The file is still being opened");
  });
}

cudaipc_status cudaipc_server_wait_complete(cudaipc_server* server, int64_t timeout_ms) {
  return guarded([&] {
    if (usable(server).session.wait_until_complete(deadline_of(timeout_ms))) return CUDAIPC_OK;
    return report(CUDAIPC_TIMED_OUT, "The file is still being decoded");
  });
}

cudaipc_status cudaipc_server_get_stats(cudaipc_server* server, cudaipc_server_stats* stats) {
  return guarded([&] {
    const ServerStatus status = usable(server).session.status();
    cudaipc_server_stats now{};
    now.ipc_mode =
        status.format ? static_cast<cudaipc_ipc_mode>(status.transport) : CUDAIPC_IPC_MODE_AUTO;
    now.length = status.length;
    now.readable = status.readable;
    now.estimated_bytes = status.estimated_bytes;
    now.memory_budget = status.memory_budget;
    now.bytes = status.bytes;
    if (status.track && !status.track->info().warning.empty()) {
      now.warning = status.track->info().warning.c_str();
    }
    write_stats(now, stats);
    return CUDAIPC_OK;
  });
}

const char* cudaipc_server_take_warning(cudaipc_server* server) {
  if (server == nullptr || server->stamp.inherited()) return nullptr;
  return take_warning(server->session.warnings());
}

void cudaipc_server_close(cudaipc_server* server) {
  if (server != nullptr && !server->stamp.inherited()) delete server;
}
