#include "cudaipc/memory/device.hpp"

#include <algorithm>
#include <map>

#include "cuda/driver.hpp"
#include "cudaipc/common/logging.hpp"

#define GST_CAT_DEFAULT device_category

namespace cudaipc::gst {
namespace {

Ref<GstCudaContext> new_ref(GstCudaContext* context) {
  return Ref<GstCudaContext>(context != nullptr ? GST_CUDA_CONTEXT(gst_object_ref(context))
                                                : nullptr);
}

// A context costs hundreds of megabytes, so pipelines that have none of their own share one.
Ref<GstCudaContext> process_context(int ordinal) {
  struct Contexts {
    std::mutex mutex;
    std::map<int, GWeakRef> by_ordinal;
  };
  auto& contexts = per_process<Contexts>();
  const std::lock_guard lock(contexts.mutex);
  device_at(ordinal);
  GWeakRef* shared = &contexts.by_ordinal[ordinal];
  Ref<GstCudaContext> context(static_cast<GstCudaContext*>(g_weak_ref_get(shared)));
  if (!context) context.reset(gst_cuda_context_new(static_cast<guint>(ordinal)));
  if (!context) {
    blame_compute_mode(ordinal);
    throw Error(Errc::Driver, "Could not create a CUDA context on GPU " + std::to_string(ordinal) +
                                  ". It may be out of GPU memory; run `cudaipc doctor`.");
  }
  g_weak_ref_set(shared, context.get());
  return context;
}

bool is_on(GstCudaContext* context, int device_id) {
  guint ordinal = 0;
  g_object_get(context, "cuda-device-id", &ordinal, nullptr);
  return device_id < 0 || std::cmp_equal(ordinal, device_id);
}

bool is_primary_context(const Gpu& gpu) {
  // Retaining an inactive primary context would create it.
  unsigned flags = 0;
  int is_active = 0;
  check_cuda(driver().cuDevicePrimaryCtxGetState(gpu.device(), &flags, &is_active),
             "cuDevicePrimaryCtxGetState");
  if (is_active == 0) return false;
  CUcontext primary = nullptr;
  check_cuda(driver().cuDevicePrimaryCtxRetain(&primary, gpu.device()), "cuDevicePrimaryCtxRetain");
  driver().cuDevicePrimaryCtxRelease(gpu.device());
  return primary == gpu.context();
}

Ref<GstCudaContext> cuda_context_in(const GstContext* context) {
  if (context == nullptr || gst_context_has_context_type(context, GST_CUDA_CONTEXT_TYPE) == FALSE) {
    return nullptr;
  }
  GstCudaContext* inside = nullptr;
  gst_structure_get(gst_context_get_structure(context), GST_CUDA_CONTEXT_TYPE,
                    GST_TYPE_CUDA_CONTEXT, &inside, nullptr);
  return Ref<GstCudaContext>(inside);
}

Ref<GstContext> query_peer(GstPad* pad) {
  const Ref<GstQuery> query(gst_query_new_context(GST_CUDA_CONTEXT_TYPE));
  GstContext* found = nullptr;
  if (gst_pad_peer_query(pad, query.get()) != FALSE) gst_query_parse_context(query.get(), &found);
  return Ref<GstContext>(found != nullptr ? gst_context_ref(found) : nullptr);
}

}  // namespace

Error gst_cuda_error(const std::string& action) {
  return {Errc::Driver, "GStreamer could not " + action +
                            ". Free some GPU memory, or restart the process if an earlier CUDA "
                            "call failed. GST_DEBUG=cuda*:2 shows the driver's error."};
}

Ref<GstCudaContext> peer_context(GstPad* pad) {
  return cuda_context_in(query_peer(pad).get());
}

std::shared_ptr<Gpu> gpu_for(GstCudaContext* context) {
  return Gpu::adopt(static_cast<CUcontext>(gst_cuda_context_get_handle(context)),
                    std::shared_ptr<GstCudaContext>(new_ref(context)));
}

Device::Device(Ref<GstCudaContext> context)
    : context_(std::move(context)),
      gpu_(gpu_for(context_.get())),
      is_primary_(is_primary_context(*gpu_)),
      stream_(gst_cuda_stream_new(context_.get())) {
  if (stream_ == nullptr) throw gst_cuda_error("create a CUDA stream");
}

std::shared_ptr<SlotPool> Device::private_pool() {
  // The reference is weak because the pool's idle memories own this Device, which would be a cycle.
  const std::lock_guard lock(mutex_);
  auto pool = private_pool_.lock();
  if (!pool) private_pool_ = pool = SlotPool::make_private(gpu_);
  return pool;
}

Ref<GstCudaContext> SharedContext::current() {
  const std::lock_guard lock(mutex_);
  return new_ref(context_.get());
}

void SharedContext::offer(GstContext* offered, int device_id) {
  Ref<GstCudaContext> context = cuda_context_in(offered);
  if (!context) return;
  if (!is_on(context.get(), device_id)) {
    GST_INFO_OBJECT(context.get(), "Not using this context, because cuda-device-id is %d",
                    device_id);
    return;
  }
  const std::lock_guard lock(mutex_);
  if (!context_) context_ = std::move(context);
}

bool SharedContext::answer(GstElement* element, GstQuery* query) {
  const auto context = current();
  return context && gst_cuda_handle_context_query(element, query, context.get()) != FALSE;
}

// Each answer comes back through offer(). No lock is held, because neighbours and the application
// may be asking us at the same time.
void SharedContext::request_context(GstElement* element) {
  const Ref<GstPad> pad(
      gst_element_get_static_pad(element, element->numsinkpads > 0 ? "sink" : "src"));
  if (const auto found = query_peer(pad.get())) gst_element_set_context(element, found.get());
  if (current()) return;
  gst_element_post_message(
      element, gst_message_new_need_context(GST_OBJECT(element), GST_CUDA_CONTEXT_TYPE));
}

std::shared_ptr<Device> SharedContext::obtain(GstElement* element, int device_id,
                                              int default_device) {
  driver();
  if (gst_cuda_load_library() == FALSE) {
    throw Error(Errc::Unavailable,
                "GStreamer's CUDA library cannot use this NVIDIA driver. Update the driver, or use "
                "ipc-mode=host.");
  }
  gst_cuda_memory_init_once();
  if (const auto early = current(); early && !is_on(early.get(), device_id)) forget();
  if (!current()) request_context(element);
  if (auto context = current()) {
    GST_INFO_OBJECT(element, "Using the pipeline's CUDA context %" GST_PTR_FORMAT, context.get());
    return std::make_shared<Device>(std::move(context));
  }

  auto context = process_context(device_id >= 0 ? device_id : std::max(default_device, 0));
  GST_INFO_OBJECT(element, "The pipeline has no CUDA context to share, so using %" GST_PTR_FORMAT,
                  context.get());
  GstContext* announced = gst_context_new_cuda_context(context.get());
  gst_element_set_context(element, announced);
  gst_element_post_message(element, gst_message_new_have_context(GST_OBJECT(element), announced));
  return std::make_shared<Device>(std::move(context));
}

void SharedContext::forget() {
  Ref<GstCudaContext> last;  // Destroying a context is slow, so it happens after the lock.
  const std::lock_guard lock(mutex_);
  last.swap(context_);
}

}  // namespace cudaipc::gst
