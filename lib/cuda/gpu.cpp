#include "cuda/gpu.hpp"

#include <cstring>
#include <set>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/work_queue.hpp"
#include "cuda/driver.hpp"

namespace cudaipc {
namespace {

// An entry for each Gpu that exists.
struct ContextsInUse {
  std::mutex mutex;
  std::condition_variable changed;
  std::multiset<CUcontext> contexts;
};

GpuUuid read_uuid(decltype(Driver::get_device_uuid) call, CUdevice device) {
  CUuuid raw{};
  check_cuda(call(&raw, device), "cuDeviceGetUuid");
  GpuUuid uuid{};
  std::memcpy(uuid.data(), raw.bytes, uuid.size());
  return uuid;
}

int device_count() {
  int count = 0;
  check_cuda(driver().cuDeviceGetCount(&count), "cuDeviceGetCount");
  return count;
}

}  // namespace

CUdevice device_at(int ordinal) {
  if (const int count = device_count(); ordinal < 0 || ordinal >= count) {
    throw Error(Errc::Unavailable, "There is no GPU " + std::to_string(ordinal) +
                                       ": this process sees " + std::to_string(count) +
                                       ". Check cuda-device-id and CUDA_VISIBLE_DEVICES.");
  }
  CUdevice device = 0;
  check_cuda(driver().cuDeviceGet(&device, ordinal), "cuDeviceGet");
  return device;
}

GpuUuid uuid_of(CUdevice device) {
  return read_uuid(driver().get_device_uuid, device);
}

std::optional<int> find_device(const GpuUuid& uuid) {
  // A producer of version 1.0.0 that was built with CUDA 12 names the card of its MIG instance.
  for (const auto call : {driver().get_device_uuid, driver().get_card_uuid}) {
    for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
      if (read_uuid(call, device_at(ordinal)) == uuid) return ordinal;
    }
  }
  return std::nullopt;
}

void blame_compute_mode(int ordinal) {
  int mode = CU_COMPUTEMODE_DEFAULT;
  driver().cuDeviceGetAttribute(&mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, device_at(ordinal));
  if (mode == CU_COMPUTEMODE_DEFAULT) return;
  throw Error(Errc::Unavailable,
              "Could not create a CUDA context on GPU " + std::to_string(ordinal) +
                  (mode == CU_COMPUTEMODE_PROHIBITED
                       ? ", whose compute mode is PROHIBITED."
                       : ", whose compute mode is EXCLUSIVE_PROCESS: it serves one process at a "
                         "time.") +
                  " Run `nvidia-smi -c DEFAULT` as root, or use ipc-mode=host on the sink.");
}

std::string uuid_text(const GpuUuid& uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "GPU";
  for (size_t at = 0; at < uuid.size(); ++at) {
    if (at == 0 || at == 4 || at == 6 || at == 8 || at == 10) text += '-';
    text += kDigits[uuid.at(at) >> 4];
    text += kDigits[uuid.at(at) & 15];
  }
  return text;
}

bool wait_until_unused(CUcontext context, Deadline deadline) {
  auto& in_use = per_process<ContextsInUse>();
  std::unique_lock lock(in_use.mutex);
  while (in_use.contexts.contains(context)) {
    if (Clock::now() >= deadline) return false;
    wait_until(in_use.changed, lock, deadline);
  }
  return true;
}

Gpu::Use::Use(CUcontext context) : context_(context) {
  auto& in_use = per_process<ContextsInUse>();
  const std::lock_guard lock(in_use.mutex);
  in_use.contexts.insert(context);
}

Gpu::Use::~Use() {
  auto& in_use = per_process<ContextsInUse>();
  const std::lock_guard lock(in_use.mutex);
  in_use.contexts.erase(in_use.contexts.find(context_));
  in_use.changed.notify_all();
}

Gpu::Scope::Scope(const Gpu& gpu) : entered_(true) {
  if (process_is_exiting()) throw Error(Errc::Closed, "The process is exiting.");
  check_cuda(driver().cuCtxPushCurrent(gpu.context()), "cuCtxPushCurrent");
  swap_capture_mode();
}

Gpu::Scope::Scope(const Gpu& gpu, std::nothrow_t /*tag*/) noexcept
    : entered_(!process_is_exiting() && driver().cuCtxPushCurrent(gpu.context()) == CUDA_SUCCESS) {
  if (entered_) swap_capture_mode();
}

void Gpu::Scope::swap_capture_mode() noexcept {
  driver().cuThreadExchangeStreamCaptureMode(&capture_mode_);
}

Gpu::Scope::~Scope() {
  if (!entered_) return;
  swap_capture_mode();
  CUcontext popped = nullptr;
  driver().cuCtxPopCurrent(&popped);
}

std::shared_ptr<Gpu> Gpu::adopt(CUcontext context, std::shared_ptr<void> owner) {
  // Dropping the owner may destroy the context, which takes a good part of a second.
  return {new Gpu(context, std::move(owner)), [stamp = ProcessStamp()](Gpu* gpu) {
            if (!stamp.inherited()) run_cleanup([gpu] { delete gpu; });
          }};
}

std::shared_ptr<Gpu> Gpu::primary(int ordinal) {
  const CUdevice device = device_at(ordinal);
  CUcontext context = nullptr;
  const CUresult result = driver().cuDevicePrimaryCtxRetain(&context, device);
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY) blame_compute_mode(ordinal);
  check_cuda(result, "cuDevicePrimaryCtxRetain");
  return adopt(context, {context, [device](void*) {
                           if (!process_is_exiting()) driver().cuDevicePrimaryCtxRelease(device);
                         }});
}

Gpu::Gpu(CUcontext context, std::shared_ptr<void> owner) : use_(context), owner_(std::move(owner)) {
  const Scope scope(*this);
  check_cuda(driver().cuCtxGetDevice(&device_), "cuCtxGetDevice");
  uuid_ = uuid_of(device_);
  check_cuda(driver().cuDeviceGetAttribute(&multiprocessors_,
                                           CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device_),
             "cuDeviceGetAttribute");
}

Gpu::~Gpu() {
  const Scope scope(*this, std::nothrow);
  if (!scope) return;
  for (CUevent event : idle_events_) driver().cuEventDestroy(event);
  for (const auto& [ptx, module] : modules_) driver().cuModuleUnload(module);
  if (copy_stream_ != nullptr) driver().cuStreamDestroy(copy_stream_);
}

CUstream Gpu::copy_stream() {
  const std::lock_guard lock(mutex_);
  if (copy_stream_ == nullptr) {
    const Scope scope(*this);
    check_cuda(driver().cuStreamCreate(&copy_stream_, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  }
  return copy_stream_;
}

CUfunction Gpu::kernel(const char* ptx, const char* name) {
  const Scope scope(*this);
  const std::lock_guard lock(modules_mutex_);
  if (!modules_.contains(ptx)) {
    CUmodule module = nullptr;
    const CUresult result = driver().cuModuleLoadData(&module, ptx);
    if (result >= CUDA_ERROR_INVALID_PTX && result <= CUDA_ERROR_JIT_COMPILATION_DISABLED) {
      throw Error(Errc::Unavailable, "The driver did not load the kernels (" + result_name(result) +
                                         "). They need driver 525 or later, with its PTX compiler, "
                                         "libnvidia-ptxjitcompiler.");
    }
    check_cuda(result, "cuModuleLoadData");
    modules_[ptx] = module;
  }
  CUfunction function = nullptr;
  check_cuda(driver().cuModuleGetFunction(&function, modules_[ptx], name), "cuModuleGetFunction");
  return function;
}

CUevent Gpu::borrow_event() {
  CUevent event = nullptr;
  const std::lock_guard lock(mutex_);
  if (idle_events_.empty()) {
    check_cuda(driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  } else {
    event = idle_events_.back();
    idle_events_.pop_back();
  }
  return event;
}

void Gpu::return_event(CUevent event) noexcept {
  const std::lock_guard lock(mutex_);
  idle_events_.push_back(event);
}

}  // namespace cudaipc
