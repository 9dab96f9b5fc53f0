#include "pixels.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <stdexcept>

namespace cudaipc::bench {
namespace {

constexpr size_t kWord = sizeof(uint32_t);

constexpr const char* kSpinKernel = R"(
.version 6.0
.target sm_52
.address_size 64

.visible .entry cudaipc_spin(.param .u64 nanoseconds)
{
  .reg .pred %waiting;
  .reg .u64 %until, %now;
  ld.param.u64 %until, [nanoseconds];
  mov.u64 %now, %globaltimer;
  add.u64 %until, %until, %now;
WAIT:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %waiting, %now, %until;
  @%waiting bra WAIT;
  ret;
}
)";

Gpu* the_gpu = nullptr;

CUdeviceptr device_pointer(const uint8_t* data) {
  return reinterpret_cast<CUdeviceptr>(data);
}

}  // namespace

void* driver_symbol(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr) throw std::runtime_error(std::string("the CUDA driver lacks ") + name);
  return symbol;
}

void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) {
    throw std::runtime_error(std::string(call) + " gave CUDA error " + std::to_string(result));
  }
}

bool Gpu::open() {
  static Gpu gpu;
  if (!gst_cuda_load_library() || CuInit(0) != CUDA_SUCCESS) return false;
  gpu.context_ = gst_cuda_context_new(0);
  if (gpu.context_ == nullptr) return false;
  the_gpu = &gpu;
  gst_cuda_memory_init_once();
  const Scope scope;
  CUDA_CALL(cuStreamCreate, &gpu.stream_, CU_STREAM_DEFAULT);
  return true;
}

Gpu* Gpu::get() {
  return the_gpu;
}

Gpu::Scope::Scope() {
  if (the_gpu != nullptr) gst_cuda_context_push(the_gpu->context());
}

Gpu::Scope::~Scope() {
  if (the_gpu != nullptr) gst_cuda_context_pop(nullptr);
}

std::string Gpu::name() {
  std::array<char, 256> text{};
  CUdevice device = 0;
  int version = 0;
  CUDA_CALL(cuDeviceGet, &device, 0);
  CUDA_CALL(cuDeviceGetName, text.data(), text.size() - 1, device);
  CUDA_CALL(cuDriverGetVersion, &version);
  return std::string(text.data()) + ", CUDA " + std::to_string(version / 1000) + "." +
         std::to_string(version % 1000 / 10);
}

uint64_t Gpu::used_bytes() {
  const Scope scope;
  size_t unused = 0;
  size_t total = 0;
  CUDA_CALL(cuMemGetInfo, &unused, &total);
  return total - unused;
}

void Gpu::spin(CUstream stream, uint64_t nanoseconds) {
  const Scope scope;
  static const CUfunction kernel = [] {
    CUmodule module = nullptr;
    CUfunction found = nullptr;
    CUDA_CALL(cuModuleLoadData, &module, kSpinKernel);
    CUDA_CALL(cuModuleGetFunction, &found, module, "cudaipc_spin");
    return found;
  }();
  std::array<void*, 1> arguments{&nanoseconds};
  CUDA_CALL(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr);
}

void Pixels::fill(uint32_t stamp) const {
  if (!on_gpu) {
    std::fill_n(reinterpret_cast<uint32_t*>(data), size / kWord, stamp);
    return;
  }
  const Gpu::Scope scope;
  CUDA_CALL(cuMemsetD32Async, device_pointer(data), stamp, size / kWord, stream);
}

void Pixels::wait() const {
  if (!on_gpu) return;
  const Gpu::Scope scope;
  CUDA_CALL(cuStreamSynchronize, stream);
}

Mapping::Mapping(GstBuffer* buffer, const GstVideoInfo& info, GstMapFlags access) {
  GstMemory* memory = gst_buffer_peek_memory(buffer, 0);
  pixels_.on_gpu = the_gpu != nullptr && gst_is_cuda_memory(memory);
  if (pixels_.on_gpu) {
    GstCudaStream* stream = gst_cuda_memory_get_stream(GST_CUDA_MEMORY_CAST(memory));
    has_own_stream_ = stream != nullptr;
    pixels_.stream = has_own_stream_ ? gst_cuda_stream_get_handle(stream) : the_gpu->stream();
    access = static_cast<GstMapFlags>(access | GST_MAP_CUDA);
  }
  if (!gst_video_frame_map(&frame_, &info, buffer, access)) {
    throw std::runtime_error("a frame could not be mapped");
  }
  pixels_.data = static_cast<uint8_t*>(GST_VIDEO_FRAME_PLANE_DATA(&frame_, 0));
  // In NV12 and RGB, the only formats used, plane i begins with component i.
  for (guint i = 0; i < GST_VIDEO_FRAME_N_PLANES(&frame_); ++i) {
    Pixels::Plane& plane = pixels_.planes[i];
    plane.offset = static_cast<uint8_t*>(GST_VIDEO_FRAME_PLANE_DATA(&frame_, i)) - pixels_.data;
    plane.stride = GST_VIDEO_FRAME_PLANE_STRIDE(&frame_, i);
    plane.row_bytes =
        GST_VIDEO_FRAME_COMP_WIDTH(&frame_, i) * GST_VIDEO_FRAME_COMP_PSTRIDE(&frame_, i);
    plane.rows = GST_VIDEO_FRAME_COMP_HEIGHT(&frame_, i);
    pixels_.size = plane.offset + (plane.rows - 1) * plane.stride + plane.row_bytes;
  }
}

void StampReader::FreePinned::operator()(uint32_t* words) const {
  const Gpu::Scope scope;
  CuMemFreeHost(words);
}

uint32_t* StampReader::pinned(size_t bytes) {
  if (bytes > pinned_bytes_) {
    void* memory = nullptr;
    CUDA_CALL(cuMemAllocHost, &memory, bytes);
    pinned_.reset(static_cast<uint32_t*>(memory));
    pinned_bytes_ = bytes;
  }
  return pinned_.get();
}

uint32_t StampReader::read_ends(const Pixels& pixels) {
  const auto* words = reinterpret_cast<const uint32_t*>(pixels.data);
  if (!pixels.on_gpu) return words[0] == words[pixels.size / kWord - 1] ? words[0] : 0;
  const Gpu::Scope scope;
  uint32_t* ends = pinned(2 * kWord);
  const CUdeviceptr first = device_pointer(pixels.data);
  CUDA_CALL(cuMemcpyDtoHAsync, &ends[0], first, kWord, pixels.stream);
  CUDA_CALL(cuMemcpyDtoHAsync, &ends[1], first + pixels.size - kWord, kWord, pixels.stream);
  CUDA_CALL(cuStreamSynchronize, pixels.stream);
  return ends[0] == ends[1] ? ends[0] : 0;
}

uint32_t StampReader::read_whole(const Pixels& pixels) {
  const auto* words = reinterpret_cast<const uint32_t*>(pixels.data);
  if (pixels.on_gpu) {
    const Gpu::Scope scope;
    uint32_t* copy = pinned(pixels.size);
    CUDA_CALL(cuMemcpyDtoHAsync, copy, device_pointer(pixels.data), pixels.size, pixels.stream);
    CUDA_CALL(cuStreamSynchronize, pixels.stream);
    words = copy;
  }
  const uint32_t stamp = words[0];
  for (const Pixels::Plane& plane : pixels.planes) {
    for (size_t y = 0; y < plane.rows; ++y) {
      const uint32_t* row = words + (plane.offset + y * plane.stride) / kWord;
      if (!std::all_of(row, row + plane.row_bytes / kWord,
                       [&](uint32_t word) { return word == stamp; }))
        return 0;
    }
  }
  return stamp;
}

}  // namespace cudaipc::bench
