#include "cudaipc/memory/device_memory.hpp"

#include <algorithm>
#include <atomic>

#include "cuda/driver.hpp"
#include "cudaipc/common/logging.hpp"

#define GST_CAT_DEFAULT device_category

namespace cudaipc::gst {
namespace {

// Owns a GstMemory while no buffer uses it. Its region then owns this entry, and frees it on any
// thread; while the memory is in use, the entry is empty and the memory's state owns it.
struct CachedMemory {
  CachedMemory() = default;
  CachedMemory(const CachedMemory&) = delete;
  CachedMemory& operator=(const CachedMemory&) = delete;
  ~CachedMemory() {
    if (memory) memory->mini_object.dispose = nullptr;
  }

  Ref<GstMemory> memory;
};

// What stands behind one of our memories, which owns it as its user data. Any thread that maps the
// memory sets the flags. The rest changes only while one thread holds the sole reference.
struct MemoryState {
  std::shared_ptr<Device> device;
  MemoryBacking backing;
  Region* region = nullptr;
  uint64_t offset = 0;
  std::shared_ptr<CachedMemory> cache_entry;
  // It is never cleared, because a reader may keep the address or a texture for later frames.
  std::atomic<bool> read_on_gpu{false};
  std::atomic<bool> has_unfenced_write{false};
};

MemoryState& state_of(GstMemory* memory) {
  return *static_cast<MemoryState*>(gst_cuda_memory_get_user_data(GST_CUDA_MEMORY_CAST(memory)));
}

// GstCudaAllocator's own functions, which ours call.
GstMemoryMapFunction inherited_map = nullptr;
GstMemoryCopyFunction inherited_copy = nullptr;

gpointer map_and_record_use(GstMemory* memory, gsize size, GstMapFlags flags) {
  MemoryState& state = state_of(memory);
  const bool on_gpu = (flags & GST_MAP_CUDA) != 0;
  if ((flags & GST_MAP_WRITE) != 0) {
    // The CPU's write counts too, because any thread may start its upload.
    state.has_unfenced_write = true;
    if (on_gpu && state.device->on_gpu_write) state.device->on_gpu_write();
  } else if (on_gpu) {
    state.read_on_gpu = true;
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
  const auto pixels = reinterpret_cast<CUdeviceptr>(mapped.data);  // Unmapping clears `mapped`.
  gst_cuda_memory_sync(original);
  gst_memory_unmap(memory, &mapped);
  try {
    const std::shared_ptr<Device>& device = state_of(memory).device;
    const auto pool = device->private_pool();
    pool->set_frame_size(original->info.size);
    auto slot = pool->acquire(original->info.size);
    const Gpu::Scope scope(*device->gpu());
    CUstream stream = device->gpu()->copy_stream();
    check_cuda(driver().cuMemcpyDtoDAsync(device_pointer(slot->data()), pixels, original->info.size,
                                          stream),
               "cuMemcpyDtoDAsync");
    check_cuda(driver().cuStreamSynchronize(stream), "cuStreamSynchronize");
    return wrap_device_memory(device, std::move(slot), original->info).release();
  } catch (const std::exception& error) {
    GST_ERROR("Could not copy a CUDA memory. %s", error.what());
    return nullptr;
  }
}

GstCudaAllocator* allocator() {
  static GstCudaAllocator* const instance = [] {
    auto* made = static_cast<GstAllocator*>(g_object_new(GST_TYPE_CUDA_ALLOCATOR, nullptr));
    gst_object_ref_sink(made);
    GST_OBJECT_FLAG_SET(made, GST_OBJECT_FLAG_MAY_BE_LEAKED);
    inherited_map = std::exchange(made->mem_map, map_and_record_use);
    inherited_copy = std::exchange(made->mem_copy, copy_with_same_layout);
    return GST_CUDA_ALLOCATOR(made);
  }();
  return instance;
}

// Elements such as cudaconvert read their input on a stream of their own, and drop it without
// waiting. Their streams are blocking ones, so either kind of fence covers them all.
Fence fence_after_gpu_use(const Device& device) noexcept {
  Fence fence;
  try {
    // PyTorch and its like capture graphs in the primary context, which a context's event spoils.
    if (device.is_primary()) {
      fence.add_blocking_streams(device.gpu());
    } else {
      fence.add_context(device.gpu());
    }
    return fence;
  } catch (const std::exception& error) {
    GST_WARNING("A release waits for the whole context, as it has no fence. %s", error.what());
    if (const Gpu::Scope scope(*device.gpu(), std::nothrow); scope) driver().cuCtxSynchronize();
    return {};
  }
}

void release_backing(const Device& device, MemoryBacking backing, Fence last_use) noexcept {
  if (auto* frame = std::get_if<Frame>(&backing)) {
    frame->release(std::move(last_use));
  } else if (auto* slot = std::get_if<std::shared_ptr<Slot>>(&backing); !last_use.empty()) {
    try {
      device.pending_releases().add(std::move(last_use), [kept = *slot](const Error*) {});
    } catch (const std::exception& error) {
      GST_WARNING("A slot is never used again, as its fence cannot be watched. %s", error.what());
      (*slot)->quarantine();
    }
  }
}

// Runs when the last reference goes. Returning FALSE keeps the memory from being freed.
gboolean cache_when_unused(GstMiniObject* object) {
  GstMemory* memory = GST_MEMORY_CAST(object);
  MemoryState& state = state_of(memory);
  const std::shared_ptr<Device> device = state.device;
  const bool used_on_gpu = state.has_unfenced_write.exchange(false) || state.read_on_gpu;
  MemoryBacking backing = std::exchange(state.backing, {});

  // The backing keeps the region alive for these calls. Once the memory is in the region's cache,
  // another thread may take it, so `state` must not be used after that.
  state.cache_entry->memory.reset(gst_memory_ref(memory));
  state.region->cache_wrapper(state.offset, std::move(state.cache_entry));
  release_backing(*device, std::move(backing),
                  used_on_gpu ? fence_after_gpu_use(*device) : Fence());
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

  auto state = std::make_unique<MemoryState>();
  state->device = device;
  return Ref<GstMemory>(gst_cuda_allocator_alloc_wrapped(
      allocator(), device->context(), device->stream(), &one_row, device_pointer(address),
      state.release(), [](gpointer data) { delete static_cast<MemoryState*>(data); }));
}

}  // namespace

Ref<GstMemory> wrap_device_memory(const std::shared_ptr<Device>& device, MemoryBacking backing,
                                  const GstVideoInfo& info) {
  const Frame* frame = std::get_if<Frame>(&backing);
  const Slot* slot = frame != nullptr ? nullptr : std::get<std::shared_ptr<Slot>>(backing).get();
  Region& region = frame != nullptr ? frame->region() : *slot->region();
  const uint64_t offset = frame != nullptr ? frame->offset_in_region() : slot->offset();

  auto cache_entry = std::static_pointer_cast<CachedMemory>(region.take_cached_wrapper(offset));
  const bool reusable = cache_entry && state_of(cache_entry->memory.get()).device == device &&
                        is_laid_out_as(GST_CUDA_MEMORY_CAST(cache_entry->memory.get())->info, info);
  if (!reusable) cache_entry = std::make_shared<CachedMemory>();
  Ref<GstMemory> memory = reusable ? std::move(cache_entry->memory)
                                   : make_memory(device, region.base() + offset, info.size);

  GST_CUDA_MEMORY_CAST(memory.get())->info = info;
  memory->offset = 0;
  memory->size = info.size;
  // GStreamer's host copy still shows the last frame in this place, so it must download again.
  memory->mini_object.flags = guint{GST_MINI_OBJECT_FLAG_LOCKABLE} |
                              guint{GST_CUDA_MEMORY_TRANSFER_NEED_DOWNLOAD} |
                              (frame != nullptr ? guint{GST_MEMORY_FLAG_READONLY} : 0U);
  memory->mini_object.dispose = cache_when_unused;
  MemoryState& state = state_of(memory.get());
  state.backing = std::move(backing);
  state.region = &region;
  state.offset = offset;
  state.cache_entry = std::move(cache_entry);
  return memory;
}

std::shared_ptr<Slot> device_slot_of(GstMemory* memory) {
  if (memory->allocator == nullptr || memory->allocator->mem_map != map_and_record_use)
    return nullptr;
  const auto* slot = std::get_if<std::shared_ptr<Slot>>(&state_of(memory).backing);
  return slot != nullptr ? *slot : nullptr;
}

Fence fence_after_writes(GstMemory* memory, Clock::duration spin_time) {
  if (GST_MEMORY_FLAG_IS_SET(memory, GST_CUDA_MEMORY_TRANSFER_NEED_UPLOAD)) {
    // Mapping for the GPU starts the upload. The inherited function is called directly, so that
    // this does not count as a read.
    if (inherited_map(memory, memory->maxsize,
                      static_cast<GstMapFlags>(GST_MAP_READ | GST_MAP_CUDA)) == nullptr) {
      throw gst_cuda_error("upload a frame with cuMemcpy2DAsync");
    }
  }
  MemoryState& state = state_of(memory);
  Fence written;
  // NEED_SYNC alone is not enough, because a thread that waits for the write clears it first.
  if (state.has_unfenced_write ||
      GST_MEMORY_FLAG_IS_SET(memory, GST_CUDA_MEMORY_TRANSFER_NEED_SYNC)) {
    written.add_stream(state.device->gpu(), gst_cuda_stream_get_handle(state.device->stream()),
                       spin_time);
  }
  state.has_unfenced_write = false;
  return written;
}

}  // namespace cudaipc::gst
