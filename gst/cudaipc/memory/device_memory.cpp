#include "cudaipc/memory/device_memory.hpp"

#include <algorithm>
#include <atomic>

#include "cuda/driver.hpp"

namespace cudaipc::gst {
namespace {

// Owns a GstMemory between two frames.
struct Parked {
  Parked() = default;
  Parked(const Parked&) = delete;
  Parked& operator=(const Parked&) = delete;
  ~Parked() {
    if (memory) memory->mini_object.dispose = nullptr;
  }

  Ref<GstMemory> memory;
};

// The user data of each of our memories.
struct Wrapper {
  std::shared_ptr<Device> device;
  MemoryBacking lease;
  Region* region = nullptr;
  uint64_t offset = 0;
  std::shared_ptr<Parked> parking;
  // Never cleared: whoever has seen the address may keep it, or a texture, for later frames.
  std::atomic<bool> read_on_gpu{false};
  std::atomic<bool> has_unfenced_write{false};
};

Wrapper& wrapper_of(GstMemory* memory) {
  return *static_cast<Wrapper*>(gst_cuda_memory_get_user_data(GST_CUDA_MEMORY_CAST(memory)));
}

// GstCudaAllocator's own, which ours build on.
GstMemoryMapFunction inherited_map = nullptr;
GstMemoryCopyFunction inherited_copy = nullptr;

gpointer map_and_take_note(GstMemory* memory, gsize size, GstMapFlags flags) {
  Wrapper& wrapper = wrapper_of(memory);
  const bool on_gpu = (flags & GST_MAP_CUDA) != 0;
  if ((flags & GST_MAP_WRITE) != 0) {
    // The CPU's write counts too, because any thread may start its upload.
    wrapper.has_unfenced_write = true;
    if (on_gpu && wrapper.device->on_gpu_write) wrapper.device->on_gpu_write();
  } else if (on_gpu) {
    wrapper.read_on_gpu = true;
  }
  return inherited_map(memory, size, flags);
}

// The inherited copy would lay the planes out its own way, which the buffer's GstVideoMeta does
// not describe.
GstMemory* copy_with_same_layout(GstMemory* memory, gssize offset, gssize size) {
  if (offset != 0 || (size != -1 && std::cmp_not_equal(size, memory->size))) {
    return inherited_copy(memory, offset, size);
  }
  GstCudaMemory* original = GST_CUDA_MEMORY_CAST(memory);
  GstMapInfo mapped;
  if (gst_memory_map(memory, &mapped, static_cast<GstMapFlags>(GST_MAP_READ | GST_MAP_CUDA)) ==
      FALSE) {
    return nullptr;
  }
  gst_cuda_memory_sync(original);
  gst_memory_unmap(memory, &mapped);
  try {
    const std::shared_ptr<Device>& device = wrapper_of(memory).device;
    const auto pool = device->private_pool();
    pool->set_frame_size(original->info.size);
    auto slot = pool->acquire(original->info.size);
    const Gpu::Scope scope(*device->gpu());
    CUstream stream = device->gpu()->copy_stream();
    check_cuda(driver().cuMemcpyDtoDAsync(device_pointer(slot->data()),
                                          reinterpret_cast<CUdeviceptr>(mapped.data),
                                          original->info.size, stream),
               "cuMemcpyDtoDAsync");
    check_cuda(driver().cuStreamSynchronize(stream), "cuStreamSynchronize");
    return wrap_device_memory(device, std::move(slot), original->info).release();
  } catch (const std::exception& error) {
    GST_CAT_ERROR(GST_CAT_DEFAULT, "%s", error.what());
    return nullptr;
  }
}

GstCudaAllocator* allocator() {
  static GstCudaAllocator* const instance = [] {
    auto* made = static_cast<GstAllocator*>(g_object_new(GST_TYPE_CUDA_ALLOCATOR, nullptr));
    gst_object_ref_sink(made);
    GST_OBJECT_FLAG_SET(made, GST_OBJECT_FLAG_MAY_BE_LEAKED);
    inherited_map = std::exchange(made->mem_map, map_and_take_note);
    inherited_copy = std::exchange(made->mem_copy, copy_with_same_layout);
    return GST_CUDA_ALLOCATOR(made);
  }();
  return instance;
}

// Elements such as cudaconvert read their input on a stream of their own, and drop it without
// waiting. Their streams are blocking ones, so one fence covers them all.
Fence fence_behind_users(const Device& device) noexcept {
  Fence fence;
  try {
    fence.add_blocking_streams(device.gpu());
    return fence;
  } catch (const std::exception&) {
    if (const Gpu::Scope scope(*device.gpu(), std::nothrow); scope) driver().cuCtxSynchronize();
    return {};
  }
}

void end_lease(const Device& device, MemoryBacking lease, Fence last_use) noexcept {
  if (auto* frame = std::get_if<Frame>(&lease)) {
    frame->release(std::move(last_use));
  } else if (auto* slot = std::get_if<std::shared_ptr<Slot>>(&lease); !last_use.empty()) {
    try {
      device.pending_releases().add(std::move(last_use), [kept = *slot](const Error*) {});
    } catch (const std::exception&) {
      (*slot)->quarantine();
    }
  }
}

gboolean park_when_unused(GstMiniObject* object) {
  GstMemory* memory = GST_MEMORY_CAST(object);
  Wrapper& wrapper = wrapper_of(memory);
  const std::shared_ptr<Device> device = wrapper.device;
  const bool used_on_gpu = wrapper.has_unfenced_write.exchange(false) || wrapper.read_on_gpu;
  MemoryBacking lease = std::exchange(wrapper.lease, {});

  // The lease keeps the region alive until it is parked; from then on the memory is not ours.
  wrapper.parking->memory.reset(gst_memory_ref(memory));
  wrapper.region->cache_wrapper(wrapper.offset, std::move(wrapper.parking));
  end_lease(*device, std::move(lease), used_on_gpu ? fence_behind_users(*device) : Fence());
  return FALSE;
}

bool is_laid_out_as(const GstVideoInfo& one, const GstVideoInfo& other) {
  return one.finfo == other.finfo && one.width == other.width && one.height == other.height &&
         one.size == other.size && std::ranges::equal(one.offset, other.offset) &&
         std::ranges::equal(one.stride, other.stride);
}

Ref<GstMemory> make_memory(const std::shared_ptr<Device>& device, std::byte* address, gsize size) {
  // GStreamer works out what to download from the first plane's width, and so cuts off the chroma
  // of odd widths. Described as one long row, the memory is always transferred whole.
  GstVideoInfo one_row;
  gst_video_info_init(&one_row);
  one_row.finfo = gst_video_format_get_info(GST_VIDEO_FORMAT_GRAY8);
  one_row.width = one_row.stride[0] = static_cast<gint>(size);
  one_row.height = 1;
  one_row.size = size;

  auto wrapper = std::make_unique<Wrapper>();
  wrapper->device = device;
  return Ref<GstMemory>(gst_cuda_allocator_alloc_wrapped(
      allocator(), device->context(), device->stream(), &one_row, device_pointer(address),
      wrapper.release(), [](gpointer data) { delete static_cast<Wrapper*>(data); }));
}

}  // namespace

Ref<GstMemory> wrap_device_memory(const std::shared_ptr<Device>& device, MemoryBacking lease,
                                  const GstVideoInfo& info) {
  const Frame* frame = std::get_if<Frame>(&lease);
  const Slot* slot = frame != nullptr ? nullptr : std::get<std::shared_ptr<Slot>>(lease).get();
  Region& region = frame != nullptr ? frame->region() : *slot->region();
  const uint64_t offset = frame != nullptr ? frame->offset_in_region() : slot->offset();

  auto parking = std::static_pointer_cast<Parked>(region.take_cached_wrapper(offset));
  const bool reusable = parking && wrapper_of(parking->memory.get()).device == device &&
                        is_laid_out_as(GST_CUDA_MEMORY_CAST(parking->memory.get())->info, info);
  if (!reusable) parking = std::make_shared<Parked>();
  Ref<GstMemory> memory = reusable ? std::move(parking->memory)
                                   : make_memory(device, region.base() + offset, info.size);

  GST_CUDA_MEMORY_CAST(memory.get())->info = info;
  memory->offset = 0;
  memory->size = info.size;
  // The host copy that GStreamer keeps shows the last frame in this place.
  memory->mini_object.flags = guint{GST_MINI_OBJECT_FLAG_LOCKABLE} |
                              guint{GST_CUDA_MEMORY_TRANSFER_NEED_DOWNLOAD} |
                              (frame != nullptr ? guint{GST_MEMORY_FLAG_READONLY} : 0U);
  memory->mini_object.dispose = park_when_unused;
  Wrapper& wrapper = wrapper_of(memory.get());
  wrapper.lease = std::move(lease);
  wrapper.region = &region;
  wrapper.offset = offset;
  wrapper.parking = std::move(parking);
  return memory;
}

std::shared_ptr<Slot> device_slot_of(GstMemory* memory) {
  if (memory->allocator == nullptr || memory->allocator->mem_map != map_and_take_note)
    return nullptr;
  const auto* slot = std::get_if<std::shared_ptr<Slot>>(&wrapper_of(memory).lease);
  return slot != nullptr ? *slot : nullptr;
}

Fence take_over_writes(GstMemory* memory, Clock::duration patience) {
  if (GST_MEMORY_FLAG_IS_SET(memory, GST_CUDA_MEMORY_TRANSFER_NEED_UPLOAD)) {
    // Mapping for the GPU starts the upload. It goes past our own note of readers.
    if (inherited_map(memory, memory->maxsize,
                      static_cast<GstMapFlags>(GST_MAP_READ | GST_MAP_CUDA)) == nullptr) {
      check_cuda(CUDA_ERROR_UNKNOWN, "cuMemcpy2DAsync");
    }
  }
  Wrapper& wrapper = wrapper_of(memory);
  Fence written;
  // The flag alone will not do: a thread that waits for the write clears it before it has waited.
  if (wrapper.has_unfenced_write ||
      GST_MEMORY_FLAG_IS_SET(memory, GST_CUDA_MEMORY_TRANSFER_NEED_SYNC)) {
    written.add_stream(wrapper.device->gpu(), gst_cuda_stream_get_handle(wrapper.device->stream()),
                       patience);
  }
  wrapper.has_unfenced_write = false;
  return written;
}

}  // namespace cudaipc::gst
