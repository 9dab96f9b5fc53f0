#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <mutex>
#include <string>

#include "base/deadline_mutex.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "base/time.hpp"
#include "base/warnings.hpp"
#include "cudaipc.h"
#include "frame/frame.hpp"
#include "session/consumer/gpu_chooser.hpp"

// What all functions of the C API share: statuses, growable structs, warnings, the choice of GPU.
namespace cudaipc::capi {

// Sets the text of cudaipc_last_error().
cudaipc_status report(cudaipc_status status, const char* text) noexcept;
cudaipc_status report_current_exception() noexcept;

// Runs the body of a C function.
template <typename Body>
cudaipc_status guarded(const Body& body) noexcept {
  try {
    return body();
  } catch (...) {
    return report_current_exception();
  }
}

// Throws Errc::InvalidArgument.
inline void require(bool condition, const char* complaint) {
  if (!condition) throw Error(Errc::InvalidArgument, complaint);
}

// A handle that this process may use. Each kind of handle has a ProcessStamp called `stamp`.
template <typename Handle>
Handle& usable(Handle* handle) {
  require(handle != nullptr, "The handle is NULL");
  handle->stamp.check();
  return *handle;
}

// The caller's place for a result, cleared so that a failure leaves nothing stale in it.
template <typename Result>
Result& result_at(Result* place) {
  require(place != nullptr, "The pointer for the result is NULL");
  return *place = Result{};
}

// Lays the caller's struct, which may come from an older or a newer header, over the defaults.
void overlay_options(void* defaults, size_t size, const void* given);

template <typename Options>
Options with_defaults(Options defaults, const Options* given) {
  overlay_options(&defaults, sizeof defaults, given);
  return defaults;
}

// Fills as much of the caller's struct as both sides know.
template <typename Stats>
void write_stats(Stats stats, Stats* place) {
  require(place != nullptr && place->struct_size > sizeof(size_t),
          "Set the struct_size of the statistics to their sizeof");
  stats.struct_size = std::min(sizeof stats, place->struct_size);
  std::memcpy(place, &stats, stats.struct_size);
}

inline Deadline deadline_of(int64_t timeout_ms) {
  return timeout_ms == 0 ? kNoWait : deadline_after_ms(timeout_ms);
}

// Nothing for CUDAIPC_IPC_MODE_AUTO.
std::optional<Transport> wanted_transport(cudaipc_ipc_mode mode);

// The caller's context if there is one, else the primary context of the device, else of `fallback`.
std::shared_ptr<Gpu> choose_gpu(cudaipc_context context, int device, int fallback);
GpuChooser gpu_chooser(cudaipc_context context, int device);
// For sources that one kernel reads, which share a context: by default the first producer's. One
// thread at a time may call it and its copies.
GpuChooser one_gpu_chooser(cudaipc_context context, int device);

// The oldest warning, or null. The text belongs to the calling thread.
const char* take_warning(Warnings& warnings) noexcept;

}  // namespace cudaipc::capi
