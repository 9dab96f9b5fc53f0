// cuCtx* and cuDevicePrimaryCtx*: the life of contexts, and each thread's stack of them.
#include <array>
#include <map>

#include "address_space.hpp"
#include "call.hpp"
#include "context.hpp"
#include "device.hpp"
#include "settings.hpp"
#include "stream.hpp"

namespace cudaipc::sim {
namespace {

struct Primary {
  CUcontext handle = nullptr;
  int references = 0;
};

struct Contexts {
  std::map<CUcontext, std::shared_ptr<Context>> live;
  std::map<CUdevice, Primary> primaries;
};

Contexts& contexts() {
  return immortal<Contexts>();
}

// Has no destructor, so that other thread-local destructors may still call the driver.
struct Stack {
  std::array<CUcontext, 64> entries{};
  std::size_t depth = 0;

  [[nodiscard]] CUcontext top() const { return depth == 0 ? nullptr : entries[depth - 1]; }

  void push(CUcontext handle) {
    require(depth < entries.size(), CUDA_ERROR_OUT_OF_MEMORY, "contexts are pushed, never popped");
    entries[depth++] = handle;
  }
};

thread_local Stack stack;

CUcontext create_context(CUdevice device) {
  gpu_of(device);
  require(!settings().taken, CUDA_ERROR_DEVICE_UNAVAILABLE, "another process has the GPU");
  const auto context = std::make_shared<Context>(device);
  contexts().live[context->handle()] = context;
  return context->handle();
}

void destroy_context(CUcontext handle) {
  const std::shared_ptr<Context> context = find_context(handle);
  contexts().live.erase(handle);
  context->synchronize();
  context->close_all_queues();
  forget_streams_and_events(*context);
  address_space().remove_owned_by(handle);
}

CUresult create_and_push(CUcontext* handle, CUdevice device) {
  return call("cuCtxCreate", Needs::kInit,
              [&] { stack.push(out(handle) = create_context(device)); });
}

}  // namespace

std::shared_ptr<Context> current_context() {
  return find_context(stack.top());
}

std::shared_ptr<Context> find_context(CUcontext handle) {
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT, "there is no context");
  const auto found = contexts().live.find(handle);
  require(found != contexts().live.end(), CUDA_ERROR_CONTEXT_IS_DESTROYED,
          "the context was destroyed");
  return found->second;
}

}  // namespace cudaipc::sim

using namespace cudaipc::sim;

extern "C" CUresult cuCtxCreate_v2(CUcontext* handle, unsigned int /*flags*/, CUdevice device) {
  return create_and_push(handle, device);
}

#if CUDA_VERSION >= 12050
extern "C" CUresult cuCtxCreate_v4(CUcontext* handle, CUctxCreateParams* /*parameters*/,
                                   unsigned int /*flags*/, CUdevice device) {
  return create_and_push(handle, device);
}
#endif

CUresult cuCtxDestroy(CUcontext handle) {
  return call(__func__, Needs::kInit, [&] {
    require(contexts().primaries[find_context(handle)->device()].handle != handle,
            CUDA_ERROR_INVALID_CONTEXT, "a primary context is released, not destroyed");
    destroy_context(handle);
    if (stack.top() == handle) --stack.depth;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return call(__func__, Needs::kInit, [&] {
    Primary& primary = contexts().primaries[device];
    if (primary.references == 0) primary.handle = create_context(device);
    out(handle) = primary.handle;
    ++primary.references;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call(__func__, Needs::kInit, [&] {
    Primary& primary = contexts().primaries[device];
    require(primary.references > 0, CUDA_ERROR_INVALID_CONTEXT, "the context was not retained");
    if (--primary.references == 0) destroy_context(primary.handle);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned int* flags, int* active) {
  return call(__func__, Needs::kInit, [&] {
    gpu_of(device);
    out(flags) = 0;
    out(active) = contexts().primaries[device].references > 0 ? 1 : 0;
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return call(__func__, Needs::kInit, [&] { stack.push(find_context(handle)->handle()); });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return call(__func__, Needs::kInit, [&] {
    require(stack.depth > 0, CUDA_ERROR_INVALID_CONTEXT, "there is no context to pop");
    if (handle != nullptr) *handle = stack.top();
    --stack.depth;
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return call(__func__, Needs::kInit, [&] {
    if (handle != nullptr) find_context(handle);
    if (stack.depth > 0) --stack.depth;
    if (handle != nullptr) stack.push(handle);
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return call(__func__, Needs::kInit, [&] { out(handle) = stack.top(); });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call(__func__, Needs::kContext, [&] { out(device) = current_context()->device(); });
}

CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  return call(__func__, Needs::kInit, [&] {
    const auto context = handle != nullptr ? find_context(handle) : current_context();
    out(id) = reinterpret_cast<std::uintptr_t>(context->handle());
  });
}

CUresult cuCtxSynchronize() {
  return call(__func__, Needs::kContext, [&] {
    const auto context = current_context();
    context->synchronize();
    context->require_healthy();
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned int /*flags*/) {
  return call(__func__, Needs::kContext, [&] {
    require(can_reach(current_context()->device(), find_context(peer)->device()),
            CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "CUDAIPC_SIM_NO_PEER is set");
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  return call(__func__, Needs::kContext, [&] { find_context(peer); });
}
