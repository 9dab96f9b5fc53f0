#include "call.hpp"

#include <pthread.h>

#include <atomic>
#include <cstdio>
#include <new>
#include <string_view>

#include "context.hpp"
#include "settings.hpp"

namespace cudaipc::sim {
namespace {

struct Refusal {
  CUresult code;
  const char* why;
};

bool initialized = false;
std::atomic<bool> forked{false};
thread_local bool on_worker_thread = false;

void inject_failure(std::string_view name) {
  name = name.substr(0, name.find("_v"));
  for (InjectedFailure& failure : settings().failures) {
    if (failure.function == name && ++failure.calls >= failure.first_failing_call &&
        failure.failures_left > 0) {
      --failure.failures_left;
      refuse(failure.code, "CUDAIPC_SIM_FAIL names this call");
    }
  }
}

}  // namespace

std::mutex& driver_mutex() {
  return immortal<std::mutex>();
}

void refuse(CUresult code, const char* why) {
  throw Refusal{.code = code, .why = why};
}

CUresult call(const char* name, Needs needs, const std::function<void()>& body) noexcept {
  try {
    require(!forked, CUDA_ERROR_NOT_INITIALIZED, "CUDA does not survive fork()");
    require(!on_worker_thread, CUDA_ERROR_NOT_PERMITTED, "called from a host function");
    const std::scoped_lock lock(driver_mutex());
    require(needs == Needs::kNothing || initialized, CUDA_ERROR_NOT_INITIALIZED,
            "cuInit has not succeeded");
    if (needs == Needs::kContext) current_context()->require_healthy();
    inject_failure(name);
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    if (settings().trace) {
      std::fprintf(stderr, "simulated CUDA: %s: error %d: %s\n", name, refusal.code, refusal.why);
    }
    return refusal.code;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (...) {
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
}

void mark_initialized() {
  if (!initialized) pthread_atfork(nullptr, nullptr, [] { forked = true; });
  initialized = true;
}

void mark_worker_thread() {
  on_worker_thread = true;
}

std::uintptr_t next_handle() {
  static std::uintptr_t last = 0x1000;
  return last += 0x10;
}

}  // namespace cudaipc::sim
