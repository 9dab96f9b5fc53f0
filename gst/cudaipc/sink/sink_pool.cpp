#include "cudaipc/sink/sink_pool.hpp"

#include <array>

#include "cudaipc/common/formats.hpp"
#include "cudaipc/common/logging.hpp"
#include "cudaipc/memory/device_memory.hpp"
#include "cudaipc/memory/host_memory.hpp"
#include "cudaipc/sink/sink_stream.hpp"

#define GST_CAT_DEFAULT sink_category

namespace cudaipc::gst {
namespace {

// The C++ side of a pool, which owns it. Upstream's threads use it, and change it only while the
// pool is inactive. It keeps no buffers: slots are recycled by the library, which alone knows when
// the consumers have finished with one.
struct PoolState {
  std::weak_ptr<SinkStream> stream;
  std::shared_ptr<Device> device;
  GstVideoInfo info{};
  bool is_raw_video = true;
  // Private memory, for an upstream element that goes on after the sink has stopped.
  std::shared_ptr<SlotPool> private_pool;
};

// The GObject sides of the two kinds of pool. Upstream elements take a pool for CUDA memory only if
// it is a GstCudaBufferPool.
struct DevicePool {
  GstCudaBufferPool parent;
  PoolState* state;
};

struct HostPool {
  GstBufferPool parent;
  PoolState* state;
};

GstBufferPoolClass* plain_pool_class() {
  return static_cast<GstBufferPoolClass*>(g_type_class_peek(GST_TYPE_BUFFER_POOL));
}

PoolState& state_of(gpointer pool) {
  return GST_IS_CUDA_BUFFER_POOL(pool) ? *static_cast<DevicePool*>(pool)->state
                                       : *static_cast<HostPool*>(pool)->state;
}

const gchar** get_options(GstBufferPool* /*pool*/) {
  static std::array<const gchar*, 2> options{GST_BUFFER_POOL_OPTION_VIDEO_META, nullptr};
  return options.data();
}

gboolean set_config(GstBufferPool* pool, GstStructure* config) {
  PoolState& state = state_of(pool);
  GstCaps* caps = nullptr;
  guint size = 0;
  guint least = 0;
  guint most = 0;
  if (gst_buffer_pool_config_get_params(config, &caps, &size, &least, &most) == FALSE ||
      caps == nullptr) {
    return FALSE;
  }
  try {
    state.info = info_of(caps);
    const StreamFormat format = format_of(caps);
    state.is_raw_video = is_raw_video(format);
    if (state.device) state.info = with_layout(state.info, format.layout(true));
  } catch (const std::exception& error) {
    GST_WARNING_OBJECT(pool, "Refusing a configuration. %s", error.what());
    return FALSE;
  }
  gst_buffer_pool_config_set_params(config, caps, static_cast<guint>(state.info.size), least, most);
  return plain_pool_class()->set_config(pool, config);
}

std::shared_ptr<Slot> acquire_slot(GstBufferPool* pool, PoolState& state, SinkStream* stream) {
  try {
    if (stream != nullptr) return stream->acquire_for(pool, state.info.size);
  } catch (const Error& error) {
    if (error.code() != Errc::Closed || stream->has_failed()) throw;
  }
  GST_DEBUG_OBJECT(pool, "Giving private memory, because the sink has stopped");
  return state.private_pool->acquire(state.info.size);
}

GstFlowReturn acquire_buffer(GstBufferPool* pool, GstBuffer** buffer,
                             GstBufferPoolAcquireParams* /*params*/) {
  if (GST_BUFFER_POOL_IS_FLUSHING(pool)) return GST_FLOW_FLUSHING;
  PoolState& state = state_of(pool);
  const auto stream = state.stream.lock();
  try {
    auto slot = acquire_slot(pool, state, stream.get());
    if (!slot) return GST_FLOW_FLUSHING;
    auto memory = state.device ? wrap_device_memory(state.device, std::move(slot), state.info)
                               : wrap_host_memory(std::move(slot), state.info.size);
    *buffer = new_buffer(state.info, state.is_raw_video).release();
    gst_buffer_append_memory(*buffer, memory.release());
    return GST_FLOW_OK;
  } catch (const std::exception& error) {
    GST_WARNING_OBJECT(pool, "Could not make a buffer. %s", error.what());
    if (stream) stream->fail(error);
    return GST_FLOW_ERROR;
  }
}

void finalize(GObject* object) {
  delete &state_of(object);
  G_OBJECT_CLASS(g_type_class_peek_parent(G_OBJECT_GET_CLASS(object)))->finalize(object);
}

void init_class(gpointer type_class, gpointer /*data*/) {
  G_OBJECT_CLASS(type_class)->finalize = finalize;
  auto* pool = static_cast<GstBufferPoolClass*>(type_class);
  pool->get_options = get_options;
  pool->set_config = set_config;
  pool->start = pool->stop = [](GstBufferPool*) -> gboolean { return TRUE; };
  pool->acquire_buffer = acquire_buffer;
  pool->reset_buffer = nullptr;
  pool->release_buffer = [](GstBufferPool*, GstBuffer* buffer) { gst_buffer_unref(buffer); };
}

template <typename Pool, typename ParentClass>
Pool* new_pool(GType parent, const char* type_name, std::unique_ptr<PoolState> state) {
  static const GType type = g_type_register_static_simple(
      parent, type_name, sizeof(ParentClass), init_class, sizeof(Pool), nullptr, GTypeFlags{});
  auto* pool = static_cast<Pool*>(gst_object_ref_sink(g_object_new(type, nullptr)));
  pool->state = state.release();
  return pool;
}

}  // namespace

std::pair<Ref<GstBufferPool>, guint> make_sink_pool(const std::shared_ptr<SinkStream>& stream,
                                                    GstCaps* caps) {
  const std::shared_ptr<Device>& device = stream->device();
  auto state = std::make_unique<PoolState>();
  state->stream = stream;
  state->device = device;
  state->private_pool = SlotPool::make_private(device ? device->gpu() : nullptr);

  Ref<GstBufferPool> pool;
  if (device) {
    auto* made = new_pool<DevicePool, GstCudaBufferPoolClass>(
        GST_TYPE_CUDA_BUFFER_POOL, "GstCudaipcDevicePool", std::move(state));
    made->parent.context = GST_CUDA_CONTEXT(gst_object_ref(device->context()));
    pool.reset(GST_BUFFER_POOL(made));
  } else {
    pool.reset(GST_BUFFER_POOL((new_pool<HostPool, GstBufferPoolClass>(
        GST_TYPE_BUFFER_POOL, "GstCudaipcHostPool", std::move(state)))));
  }
  GstStructure* config = gst_buffer_pool_get_config(pool.get());
  gst_buffer_pool_config_set_params(config, caps, 0, 0, 0);
  gst_buffer_pool_config_add_option(config, GST_BUFFER_POOL_OPTION_VIDEO_META);
  if (device) gst_buffer_pool_config_set_cuda_stream(config, device->stream());
  if (gst_buffer_pool_set_config(pool.get(), config) == FALSE) {
    throw Error(Errc::InvalidArgument, "An allocation query has caps that the sink does not take.");
  }
  const auto size = static_cast<guint>(state_of(pool.get()).info.size);
  return {std::move(pool), size};
}

}  // namespace cudaipc::gst
