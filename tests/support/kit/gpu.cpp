#include "gpu.hpp"

#include <dlfcn.h>

#include <stdexcept>
#include <string>

#include "spin_kernel.hpp"

namespace cudaipc::kit {
namespace {

void* driver_symbol(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* symbol = library == nullptr ? nullptr : dlsym(library, name);
  if (symbol == nullptr) throw std::runtime_error(std::string("no CUDA driver offers ") + name);
  return symbol;
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  throw std::runtime_error(std::string(call) + " failed with CUDA error " + std::to_string(result));
}

// cuda.h renames many calls by macro (cuMemFree to cuMemFree_v2); G_STRINGIFY sees the new name.
#define DRIVER(name)                                                           \
  ([] {                                                                        \
    static auto* const call =                                                  \
        reinterpret_cast<decltype(&(name))>(driver_symbol(G_STRINGIFY(name))); \
    return call;                                                               \
  }())
#define CHECKED(name, ...) check(DRIVER(name)(__VA_ARGS__), #name)

class CurrentContext {
 public:
  explicit CurrentContext(GstCudaContext* context) : pushed_(gst_cuda_context_push(context) != 0) {}
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext() {
    if (pushed_) gst_cuda_context_pop(nullptr);
  }

 private:
  bool pushed_;
};

CUdeviceptr address_of(const Plane& plane) {
  return reinterpret_cast<CUdeviceptr>(plane.data);
}

enum class Direction { kUpload, kDownload };

void copy_plane(const Plane& device, const Plane& host, Direction direction, CUstream stream) {
  CUDA_MEMCPY2D copy{};
  copy.WidthInBytes = device.row_bytes;
  copy.Height = device.rows;
  if (direction == Direction::kUpload) {
    copy.srcMemoryType = CU_MEMORYTYPE_HOST;
    copy.srcHost = host.data;
    copy.srcPitch = host.stride;
    copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.dstDevice = address_of(device);
    copy.dstPitch = device.stride;
  } else {
    copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.srcDevice = address_of(device);
    copy.srcPitch = device.stride;
    copy.dstMemoryType = CU_MEMORYTYPE_HOST;
    copy.dstHost = host.data;
    copy.dstPitch = host.stride;
  }
  CHECKED(cuMemcpy2DAsync, &copy, stream);
}

struct Allocation {
  GstCudaContext* context;
  CUdeviceptr address;
};

void free_allocation(gpointer data) {
  auto* allocation = static_cast<Allocation*>(data);
  {
    const CurrentContext current(allocation->context);
    CuMemFree(allocation->address);
  }
  gst_object_unref(allocation->context);
  delete allocation;
}

}  // namespace

void start_cuda() {
  if (!gst_cuda_load_library()) throw std::runtime_error("there is no CUDA driver");
  CHECKED(cuInit, 0);
  gst_cuda_memory_init_once();
}

GstCudaContext* wrap_primary_context() {
  CUdevice device = 0;
  CUcontext primary = nullptr;
  CHECKED(cuDeviceGet, &device, 0);
  CHECKED(cuDevicePrimaryCtxRetain, &primary, device);
  return gst_cuda_context_new_wrapped(primary, device);
}

GstCudaMemory* cuda_memory_of(GstBuffer* buffer) {
  GstMemory* memory = gst_buffer_peek_memory(buffer, 0);
  return gst_is_cuda_memory(memory) ? GST_CUDA_MEMORY_CAST(memory) : nullptr;
}

GstMemory* allocate_cuda_memory(GstCudaContext* context, GstCudaStream* stream,
                                const GstVideoInfo& info) {
  const CurrentContext current(context);
  CUdeviceptr address = 0;
  CHECKED(cuMemAlloc, &address, info.size);
  auto* allocation = new Allocation{GST_CUDA_CONTEXT(gst_object_ref(context)), address};
  return gst_cuda_allocator_alloc_wrapped(nullptr, context, stream, &info, address, allocation,
                                          free_allocation);
}

Lane::Lane(GstCudaContext* context) : context_(context) {
  const CurrentContext current(context_);
  CHECKED(cuEventCreate, &done_, CU_EVENT_DISABLE_TIMING);
  gst_object_ref(context_);
}

Lane::~Lane() {
  {
    const CurrentContext current(context_);
    if (busy_) CuEventSynchronize(done_);
    CuEventDestroy(done_);
    if (staging_ != nullptr) CuMemFreeHost(staging_);
    if (module_ != nullptr) CuModuleUnload(module_);
  }
  gst_object_unref(context_);
}

void Lane::write(const Planes& frame, Pattern pattern, uint32_t number, GstCudaStream* stream,
                 std::chrono::nanoseconds delay) {
  const CurrentContext current(context_);
  CUstream handle = gst_cuda_stream_get_handle(stream);
  if (pattern == Pattern::kCheap) {
    spin(handle, delay);
    const Plane& last = frame.back();
    const uint8_t* end = last.data + (last.rows - 1) * last.stride + last.row_bytes;
    const size_t words = (end - frame.front().data) / sizeof number;
    CHECKED(cuMemsetD32Async, address_of(frame.front()), number, words, handle);
    return;
  }
  const Planes host = staging_for(frame);
  write_stamp(host, pattern, number);
  spin(handle, delay);
  for (size_t i = 0; i < frame.size(); ++i) {
    copy_plane(frame[i], host[i], Direction::kUpload, handle);
  }
  CHECKED(cuEventRecord, done_, handle);
  busy_ = true;
}

Planes Lane::read(const Planes& frame, GstCudaStream* stream, std::chrono::nanoseconds delay) {
  const CurrentContext current(context_);
  CUstream handle = gst_cuda_stream_get_handle(stream);
  Planes host = staging_for(frame);
  spin(handle, delay);
  for (size_t i = 0; i < frame.size(); ++i) {
    copy_plane(frame[i], host[i], Direction::kDownload, handle);
  }
  CHECKED(cuEventRecord, done_, handle);
  busy_ = true;
  return host;
}

void Lane::wait() {
  if (!busy_) return;
  const CurrentContext current(context_);
  busy_ = false;
  CHECKED(cuEventSynchronize, done_);
}

Planes Lane::staging_for(const Planes& frame) {
  wait();
  const size_t size = packed_size(frame);
  if (size > staging_size_) {
    if (staging_ != nullptr) CHECKED(cuMemFreeHost, staging_);
    staging_ = nullptr;
    staging_size_ = 0;
    CHECKED(cuMemAllocHost, &staging_, size);
    staging_size_ = size;
  }
  return packed_like(frame, static_cast<uint8_t*>(staging_));
}

void Lane::spin(CUstream stream, std::chrono::nanoseconds delay) {
  if (delay.count() == 0) return;
  if (module_ == nullptr) {
    CHECKED(cuModuleLoadData, &module_, kSpinPtx);
    CHECKED(cuModuleGetFunction, &spin_, module_, "cudaipc_spin");
  }
  unsigned long long nanoseconds = delay.count();
  void* arguments[] = {&nanoseconds};
  CHECKED(cuLaunchKernel, spin_, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
}

}  // namespace cudaipc::kit
