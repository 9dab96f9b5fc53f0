#include "cuda/driver.hpp"

#include <dlfcn.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/process.hpp"

namespace cudaipc {
namespace {

template <typename... Arguments>
void resolve(void* library, const char* symbol, CUresult (*&function)(Arguments...)) {
  function = reinterpret_cast<CUresult (*)(Arguments...)>(dlsym(library, symbol));
  if (function == nullptr) function = [](Arguments...) { return CUDA_ERROR_NOT_SUPPORTED; };
}

std::string name_from(const Driver& calls, CUresult result) {
  const char* name = nullptr;
  if (calls.cuGetErrorName(result, &name) == CUDA_SUCCESS && name != nullptr) return name;
  return "CUDA error " + std::to_string(result);
}

struct LoadedDriver {
  Driver calls;
  std::string problem;
  ProcessStamp stamp;
  bool started_by_parent = false;  // By another library, such as PyTorch, before a fork.

  LoadedDriver() {
    const bool was_loaded = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) != nullptr;
    // Never closed: the driver's threads run for as long as the process does.
    void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      problem = "the NVIDIA driver (libcuda.so.1) was not found";
      CUDAIPC_LOG(Cuda, Info, std::string("The driver could not be loaded: ") + dlerror());
      return;
    }
#define CUDAIPC_QUOTE(expanded_name) #expanded_name
#define CUDAIPC_RESOLVE(name) resolve(library, CUDAIPC_QUOTE(name), calls.name);
    CUDAIPC_DRIVER_CALLS(CUDAIPC_RESOLVE)
#undef CUDAIPC_RESOLVE
#undef CUDAIPC_QUOTE
    resolve(library, "cuDeviceGetUuid_v2", calls.get_device_uuid);
    resolve(library, "cuDeviceGetUuid", calls.get_card_uuid);
    resolve(library, "cuCtxRecordEvent", calls.record_context_event);
    int devices = 0;
    const CUresult result = calls.cuInit(0);
    // The driver has no error of its own for this.
    started_by_parent = was_loaded && result == CUDA_ERROR_NOT_INITIALIZED;
    if (started_by_parent) {
      problem = "CUDA was started before a fork";
    } else if (result != CUDA_SUCCESS) {
      problem = "the NVIDIA driver did not start (" + name_from(calls, result) + ")";
    } else if (calls.cuDeviceGetCount(&devices) != CUDA_SUCCESS || devices == 0) {
      problem = "the NVIDIA driver sees no GPU";
    }
    CUDAIPC_LOG(Cuda, Info,
                problem.empty() ? "The driver sees " + std::to_string(devices) + " GPUs."
                                : "No GPU can be used: " + problem + ".");
    pause_helpers_at_exit();
  }
};

const LoadedDriver& loaded() {
  // Never destroyed: helper threads use it while the process exits.
  static const auto* const instance = new LoadedDriver;
  return *instance;
}

}  // namespace

const Driver& driver() {
  const LoadedDriver& state = loaded();
  if (!state.problem.empty() && !state.started_by_parent) {
    throw Error(Errc::Unavailable, "No GPU can be used: " + state.problem +
                                       ". Give this process a GPU, or have the producer use "
                                       "ipc-mode=host.");
  }
  if (state.started_by_parent || state.stamp.inherited()) {
    throw Error(
        Errc::Forked,
        "CUDA was started before a fork, in the parent process, so the child cannot use it. Start "
        "children with spawn or exec, or fork before CUDA's first use.");
  }
  return state.calls;
}

std::string why_no_gpu() {
  return loaded().problem;
}

std::string result_name(CUresult result) {
  return name_from(driver(), result);
}

void check_cuda(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const std::string failure = std::string(call) + " failed with " + result_name(result);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw Error(Errc::OutOfMemory, "Out of GPU memory: " + failure +
                                       ". Free some, or lower history, buffer-size or max-held.");
  }
  throw Error(Errc::Driver, "The CUDA driver call " + failure +
                                ". Run `cudaipc doctor` to check the driver and the GPU.");
}

}  // namespace cudaipc
