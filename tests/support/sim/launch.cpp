// Host functions, and the one kernel that the simulated driver knows.
#include <chrono>
#include <cstring>
#include <map>
#include <thread>

#include "call.hpp"
#include "stream.hpp"

using namespace cudaipc::sim;

namespace {

// A module holds one function, which shares its handle.
using Modules = std::map<CUmodule, CUcontext>;

void require_loaded(CUmodule module, const Context& context) {
  const auto found = immortal<Modules>().find(module);
  require(found != immortal<Modules>().end() && found->second == context.handle(),
          CUDA_ERROR_INVALID_HANDLE, "the module is not loaded in this context");
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call(__func__, Needs::kContext, [&] {
    require(image != nullptr, CUDA_ERROR_INVALID_VALUE, "the image is null");
    immortal<Modules>()[out(module) = new_handle<CUmodule>()] = current_context()->handle();
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return call(__func__, Needs::kContext, [&] {
    require_loaded(module, *current_context());
    immortal<Modules>().erase(module);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return call(__func__, Needs::kContext, [&] {
    require_loaded(module, *current_context());
    require(std::strcmp(&out(name), "cudaipc_spin") == 0, CUDA_ERROR_NOT_FOUND,
            "the only kernel is cudaipc_spin");
    out(function) = reinterpret_cast<CUfunction>(module);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned int /*grid_x*/, unsigned int /*grid_y*/,
                        unsigned int /*grid_z*/, unsigned int /*block_x*/, unsigned int /*block_y*/,
                        unsigned int /*block_z*/, unsigned int /*shared_bytes*/, CUstream handle,
                        void** parameters, void** /*extra*/) {
  return call(__func__, Needs::kContext, [&] {
    const Stream stream = find_stream(handle);
    require_loaded(reinterpret_cast<CUmodule>(function), *stream.context);
    const std::chrono::nanoseconds duration(out(static_cast<unsigned long long*>(out(parameters))));
    stream.submit([duration] { std::this_thread::sleep_for(duration); });
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return call(__func__, Needs::kContext, [&] {
    require(function != nullptr, CUDA_ERROR_INVALID_VALUE, "the function is null");
    find_stream(stream).submit([function, data] { function(data); });
  });
}
