#include <cinttypes>
#include <cstdio>

#include "base/error.hpp"
#include "common/terminal.hpp"
#include "cudaipc/commands.hpp"
#include "serve/server.hpp"

namespace cudaipc::command {
namespace {

using namespace std::chrono_literals;
using tools::warn;

ServerOptions server_options(const ServeOptions& options) {
  cudaipc_video_options video = CUDAIPC_VIDEO_OPTIONS_INIT;
  video.format = options.format.c_str();
  video.track = options.track;
  video.upright = options.upright ? 1 : 0;
  ServerOptions serving(video);
  serving.path = options.path;
  serving.address = options.address;
  for (const Transport transport : {Transport::Mmap, Transport::Legacy, Transport::Host}) {
    if (options.ipc_mode == name_of(transport)) serving.transport = transport;
  }
  serving.perms = options.perms;
  serving.memory_budget = options.memory_budget;
  serving.max_frames = options.max_frames;
  serving.on_demand = options.on_demand;
  serving.refuses_truncated_file = true;
  serving.ends_at_last_good_frame = true;
  return serving;
}

void print_warnings(Server& server, tools::ProgressLine& progress) {
  while (const auto warning = server.warnings().take()) {
    progress.clear();
    warn(*warning);
  }
}

void show_progress(const ServerStatus& status, tools::ProgressLine& progress) {
  if (status.length == 0) return;
  progress.show(static_cast<double>(status.readable) / static_cast<double>(status.length),
                std::to_string(status.readable) + " frames, " + byte_count_text(status.bytes) +
                    " of " + byte_count_text(status.memory_budget));
}

// False if a signal came first.
bool wait_until_complete(Server& server, const tools::StopSignals& signals) {
  tools::ProgressLine progress;
  for (bool is_complete = false; !is_complete;) {
    is_complete = server.wait_until_complete(Clock::now() + 50ms);
    print_warnings(server, progress);
    show_progress(server.status(), progress);
    if (!is_complete && signals.arrived()) return false;
  }
  return true;
}

void print_ready(const ServeOptions& options, const ServerStatus& status) {
  const std::string memory = options.on_demand
                                 ? "on demand, within " + byte_count_text(status.memory_budget)
                                 : byte_count_text(status.bytes);
  std::printf("Serving %" PRIu64 " %s frames at %s (%s, %s, %s). Ctrl-C stops.\n", status.readable,
              std::string(status.format->video().pixels().name).c_str(),
              tools::in_quotes(options.address).c_str(), status.uses_nvdec ? "nvdec" : "cpu",
              name_of(status.transport), memory.c_str());
  std::fflush(stdout);
}

}  // namespace

int serve(const ServeOptions& options) {
  const tools::StopSignals signals;
  Server server(server_options(options));
  if (!wait_until_complete(server, signals)) return tools::kExitInterrupted;
  const ServerStatus status = server.status();
  if (const std::string& damage = status.track->info().warning; !damage.empty()) warn(damage);
  print_ready(options, status);
  for (tools::ProgressLine none; !signals.arrive_within(500ms);) {
    print_warnings(server, none);
    server.wait_until_complete(kNoWait);  // It throws if the server has failed since.
  }
  return 0;
}

}  // namespace cudaipc::command
