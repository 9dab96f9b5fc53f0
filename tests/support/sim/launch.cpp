// Modules, kernel launches and host functions.
#include <chrono>
#include <cstring>
#include <map>
#include <string>
#include <thread>

#include "call.hpp"
#include "kernels.hpp"
#include "stream.hpp"

using namespace cudaipc::sim;

namespace {

struct Module {
  CUcontext context = nullptr;
  std::string image;
  std::map<std::string, CUfunction> functions;
};
using Modules = std::map<CUmodule, Module>;

Module& loaded(CUmodule module, const Context& context) {
  const auto found = immortal<Modules>().find(module);
  require(found != immortal<Modules>().end() && found->second.context == context.handle(),
          CUDA_ERROR_INVALID_HANDLE, "the module is not loaded in this context");
  return found->second;
}

const std::string& name_of(CUfunction function, const Context& context) {
  for (const auto& [handle, module] : immortal<Modules>()) {
    for (const auto& [name, known] : module.functions) {
      if (known == function && module.context == context.handle()) return name;
    }
  }
  refuse(CUDA_ERROR_INVALID_HANDLE, "the kernel's module is not loaded in this context");
}

constexpr std::string_view kSpin = "cudaipc_spin";

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call(__func__, Needs::kContext, [&] {
    require(image != nullptr, CUDA_ERROR_INVALID_VALUE, "the image is null");
    immortal<Modules>()[out(module) = new_handle<CUmodule>()] = {
        current_context()->handle(), static_cast<const char*>(image), {}};
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return call(__func__, Needs::kContext, [&] {
    loaded(module, *current_context());
    immortal<Modules>().erase(module);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return call(__func__, Needs::kContext, [&] {
    Module& module = loaded(handle, *current_context());
    const std::string entry = std::string(".entry ") + &out(name) + "(";
    require(name == kSpin || (has_kernel(name) && module.image.find(entry) != std::string::npos),
            CUDA_ERROR_NOT_FOUND, "the kernel is not in the module, or is not simulated");
    out(function) = module.functions.try_emplace(name, new_handle<CUfunction>()).first->second;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
                        unsigned int grid_z, unsigned int block_x, unsigned int block_y,
                        unsigned int block_z, unsigned int /*shared_bytes*/, CUstream handle,
                        void** parameters, void** /*extra*/) {
  return call(__func__, Needs::kContext, [&] {
    const Stream stream = find_stream(handle);
    const std::string& name = name_of(function, *stream.context);
    if (name == kSpin) {
      const std::chrono::nanoseconds time(out(static_cast<unsigned long long*>(out(parameters))));
      stream.submit([time] { std::this_thread::sleep_for(time); });
      return;
    }
    require(grid_x > 0 && grid_y > 0 && grid_y <= 65535 && grid_z * block_y * block_z == 1,
            CUDA_ERROR_INVALID_VALUE, "the launch has an impossible shape");
    stream.submit(prepare_kernel(name, {grid_x, grid_y, block_x}, out(parameters), stream.context));
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return call(__func__, Needs::kContext, [&] {
    require(function != nullptr, CUDA_ERROR_INVALID_VALUE, "the function is null");
    find_stream(stream).submit([function, data] { function(data); });
  });
}
