#include <dlfcn.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <cstdio>

#include "base/error.hpp"
#include "common/decoding.hpp"
#include "common/terminal.hpp"
#include "cudaipc/commands.hpp"
#include "memory/driver.hpp"

namespace cudaipc::command {
namespace {

uint64_t host_memory() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

uint64_t gpu_memory() {
  CUdevice device = 0;
  check_cuda(driver().cuDeviceGet(&device, 0), "cuDeviceGet");
  // The library has loaded the driver, but has no use for this call itself.
  const std::unique_ptr<void, int (*)(void*)> library(dlopen("libcuda.so.1", RTLD_LAZY), dlclose);
  const auto total_memory =
      reinterpret_cast<decltype(&cuDeviceTotalMem)>(dlsym(library.get(), "cuDeviceTotalMem_v2"));
  size_t bytes = 0;
  check_cuda(total_memory != nullptr ? total_memory(&bytes, device) : CUDA_ERROR_NOT_SUPPORTED,
             "cuDeviceTotalMem");
  return bytes;
}

uint64_t bytes_held(GstElement* sink) {
  return tools::ipc_count(sink, "gpu-bytes") + tools::ipc_count(sink, "host-bytes");
}

// Returns false once a stop signal has come. A negative time means no limit.
bool wait_for_message(tools::Pipeline& pipeline, const tools::StopSignals& signals,
                      int milliseconds) {
  std::array<pollfd, 2> fds{{{.fd = pipeline.fd(), .events = POLLIN, .revents = 0},
                             {.fd = signals.fd(), .events = POLLIN, .revents = 0}}};
  poll(fds.data(), fds.size(), milliseconds);
  return !signals.arrived();
}

bool decode_all(tools::Decoding& decoding, const tools::StopSignals& signals, uint64_t budget) {
  constexpr int kRedrawMs = 100;
  tools::ProgressLine progress;
  while (!decoding.poll_end(0)) {
    progress.show(decoding.progress(), std::to_string(decoding.frames()) + " frames, " +
                                           byte_count_text(bytes_held(decoding.sink())) + " of " +
                                           byte_count_text(budget));
    if (!wait_for_message(decoding.pipeline(), signals, kRedrawMs)) return false;
  }
  return true;
}

}  // namespace

int serve(const ServeOptions& options) {
  const tools::StopSignals signals;
  const bool on_gpu = options.ipc_mode != "host" && why_no_gpu().empty();
  uint64_t budget = options.memory_budget;
  if (budget == 0) budget = (on_gpu ? gpu_memory() : host_memory()) / 2;

  tools::Decoding decoding(
      {.path = options.path, .pixel_format = options.format, .to_gpu = on_gpu});
  GstElement* sink = decoding.sink();
  tools::set(sink, "address", options.address);
  tools::set(sink, "ipc-mode", options.ipc_mode);
  tools::set(sink, "perms", std::to_string(options.perms));
  tools::set(sink, "history", "-1");
  tools::set(sink, "linger", "true");
  tools::set(sink, "memory-budget", std::to_string(budget));
  tools::Pipeline::announce_eos(sink);
  decoding.play();
  if (!decode_all(decoding, signals, budget)) return tools::kExitInterrupted;

  std::printf("Serving %" PRIu64 " %s frames at %s (%s, %s, %s). Ctrl-C stops.\n",
              decoding.frames(), options.format.c_str(), tools::in_quotes(options.address).c_str(),
              decoding.decoder().c_str(), tools::ipc_transport(sink).c_str(),
              byte_count_text(bytes_held(sink)).c_str());
  std::fflush(stdout);
  while (wait_for_message(decoding.pipeline(), signals, -1)) decoding.poll_end(0);
  return 0;
}

}  // namespace cudaipc::command
