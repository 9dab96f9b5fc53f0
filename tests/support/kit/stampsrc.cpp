// stampsrc: makes stamped frames in every way that a real upstream element might.
#include <gst/base/gstpushsrc.h>

#include <array>
#include <atomic>
#include <memory>
#include <stdexcept>

#include "analytics.hpp"
#include "elements.hpp"
#include "gpu.hpp"
#include "metas.hpp"
#include "settings.hpp"
#include "stamp.hpp"

namespace cudaipc::kit {
namespace {

enum : uint8_t {
  kFirst,
  kLimit,
  kFramesPerCaps,
  kLive,
  kCheap,
  kCpuMap,
  kGpuDelay,
  kOwnPool,
  kAnyPool,
  kPoolSize,
  kDrain,
  kPadding,
  kPlaneMemories,
  kPieces,
  kOffsets,
  kDetails,
  kMetas,
  kMetaFiller,
  kOpaqueMeta,
  kAnalytics,
  kForeignEntry,
  kTensorBytes,
  kEventInterval,
  kOpaqueEvent,
  kDevice,
  kPrimaryContext,
  kSettingCount
};
constexpr std::array<Setting, kSettingCount> kSettings{{
    {"first", "The number of the first frame", G_TYPE_INT64, 0},
    {"limit", "Wait once this many frames are made; -1 = never", G_TYPE_INT64, -1},
    {"frames-per-caps", "Move to the next structure of `caps` this often", G_TYPE_INT64, 1},
    {"is-live", "Make frames at the pace of the clock", G_TYPE_BOOLEAN, 0},
    {"cheap", "Fill frames with their number alone", G_TYPE_BOOLEAN, 0},
    {"cpu-map", "Write CUDA memory through a CPU map", G_TYPE_BOOLEAN, 0},
    {"gpu-delay-us", "Queue a kernel this long before each write", G_TYPE_INT64, 0},
    {"own-pool", "Ignore the pool that downstream proposes", G_TYPE_BOOLEAN, 0},
    {"any-pool", "Take a pool of another context too, as nvh264dec does", G_TYPE_BOOLEAN, 0},
    {"pool-size", "The most buffers in the pool; 0 = any number", G_TYPE_INT64, 0},
    {"drain", "Ask downstream for all buffers back before each frame", G_TYPE_BOOLEAN, 0},
    {"padding", "Spare bytes after each row and before each plane", G_TYPE_INT64, 0},
    {"plane-memories", "Give each plane a system memory of its own", G_TYPE_BOOLEAN, 0},
    {"pieces", "Cut frames into this many system memories, with no video meta", G_TYPE_INT64, 1},
    {"offsets", "Set each buffer's offset to its number", G_TYPE_BOOLEAN, 1},
    {"details", "Set a DTS and flags that follow from the number", G_TYPE_BOOLEAN, 0},
    {"metas", "Attach metas that follow from the number", G_TYPE_BOOLEAN, 0},
    {"meta-filler", "Extra bytes in the custom meta", G_TYPE_INT64, 0},
    {"opaque-meta", "Attach a meta that cannot be serialised", G_TYPE_BOOLEAN, 0},
    {"analytics", "Attach detections, a classification and a track", G_TYPE_BOOLEAN, 0},
    {"foreign-entry", "Put an entry of an unknown kind among those", G_TYPE_BOOLEAN, 0},
    {"tensor-bytes", "Attach two tensors, one of this size; 0 = none", G_TYPE_INT64, 0},
    {"event-interval", "Send a tag and a custom event before every nth frame", G_TYPE_INT64, 0},
    {"opaque-event", "Put a pointer into that custom event", G_TYPE_BOOLEAN, 0},
    {"cuda-device-id", "The GPU; -1 = any", G_TYPE_INT64, -1},
    {"primary-context", "Work in the primary context, as PyTorch does", G_TYPE_BOOLEAN, 0},
}};
enum : uint8_t { kCapsProperty = kSettingCount + 1, kMadeProperty };

bool is_cuda(const GstCaps* caps, guint index) {
  return gst_caps_features_contains(gst_caps_get_features(caps, index),
                                    GST_CAPS_FEATURE_MEMORY_CUDA_MEMORY) != 0;
}

class Source {
 public:
  explicit Source(GstBaseSrc* element) : element_(element) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() {
    stop();
    gst_caps_unref(schedule);
  }

  Settings settings{kSettings};
  GstCaps* schedule =
      gst_caps_from_string("video/x-raw,format=NV12,width=64,height=48,framerate=30/1");
  GstCudaContext* context = nullptr;
  std::atomic<int64_t> made = 0;

  int device() const { return static_cast<int>(settings[kDevice]); }

  void start() {
    position_ = 0;
    time_ = 0;
    made = 0;
    for (guint i = 0; i < gst_caps_get_size(schedule) && stream_ == nullptr; ++i) {
      if (!is_cuda(schedule, i)) continue;
      start_cuda();
      if (settings.on(kPrimaryContext)) {
        GstCudaContext* primary = wrap_primary_context();
        g_autoptr(GstContext) shared = gst_context_new_cuda_context(primary);
        gst_object_unref(primary);
        gst_element_set_context(GST_ELEMENT(element_), shared);
      }
      if (!gst_cuda_ensure_element_context(GST_ELEMENT(element_), device(), &context)) {
        throw std::runtime_error("cannot make a CUDA context");
      }
      stream_ = gst_cuda_stream_new(context);
    }
  }

  void stop() {
    lanes_ = {};
    gst_clear_cuda_stream(&stream_);
    gst_clear_object(&context);
  }

  bool negotiate() {
    caps_index_ = scheduled_caps();
    g_autoptr(GstCaps) caps = gst_caps_copy_nth(schedule, caps_index_);
    return gst_video_info_from_caps(&info_, caps) && gst_base_src_set_caps(element_, caps);
  }

  bool decide_allocation(GstQuery* query) {
    const bool cuda = is_cuda(schedule, caps_index_);
    const bool proposed = gst_query_get_n_allocation_pools(query) > 0;
    g_autoptr(GstBufferPool) pool = nullptr;
    guint minimum = 0;
    if (proposed && !settings.on(kOwnPool)) {
      gst_query_parse_nth_allocation_pool(query, 0, &pool, nullptr, &minimum, nullptr);
    }
    // The rule that the filters of nvcodec apply.
    if (pool != nullptr && cuda && !settings.on(kAnyPool) &&
        (!GST_IS_CUDA_BUFFER_POOL(pool) || GST_CUDA_BUFFER_POOL(pool)->context != context)) {
      gst_clear_object(&pool);
    }
    const bool own = pool == nullptr;
    if (own) pool = cuda ? gst_cuda_buffer_pool_new(context) : gst_video_buffer_pool_new();

    GstCaps* caps = nullptr;
    gst_query_parse_allocation(query, &caps, nullptr);
    const auto maximum = static_cast<guint>(settings[kPoolSize]);
    GstStructure* config = gst_buffer_pool_get_config(pool);
    gst_buffer_pool_config_set_params(config, caps, info_.size, minimum, maximum);
    gst_buffer_pool_config_add_option(config, GST_BUFFER_POOL_OPTION_VIDEO_META);
    if (own && cuda) gst_buffer_pool_config_set_cuda_stream(config, stream_);
    if (!gst_buffer_pool_set_config(pool, config)) return false;
    if (proposed) {
      gst_query_set_nth_allocation_pool(query, 0, pool, info_.size, minimum, maximum);
    } else {
      gst_query_add_allocation_pool(query, pool, info_.size, minimum, maximum);
    }
    return true;
  }

  void seek(GstSegment* segment) {
    segment->time = segment->start;
    time_ = segment->position;
    position_ = time_ == 0 ? 0 : static_cast<int64_t>(time_ / duration());
  }

  GstFlowReturn create(GstBuffer** result) {
    if (!settings.wait_until_above(kLimit, made)) return GST_FLOW_FLUSHING;
    if (scheduled_caps() != caps_index_ && !gst_base_src_negotiate(element_)) {
      const bool flushing = GST_PAD_IS_FLUSHING(GST_BASE_SRC_PAD(element_));
      return flushing ? GST_FLOW_FLUSHING : GST_FLOW_NOT_NEGOTIATED;
    }
    if (settings.on(kDrain)) {
      g_autoptr(GstQuery) drain = gst_query_new_drain();
      gst_pad_peer_query(GST_BASE_SRC_PAD(element_), drain);
    }
    g_autoptr(GstBuffer) buffer = nullptr;
    if (settings.on(kPadding)) {
      buffer = allocate_padded();
    } else {
      g_autoptr(GstBufferPool) pool = gst_base_src_get_buffer_pool(element_);
      const GstFlowReturn flow = gst_buffer_pool_acquire_buffer(pool, &buffer, nullptr);
      if (flow != GST_FLOW_OK) return flow;
    }
    const auto number = static_cast<uint32_t>(settings[kFirst] + position_);
    paint(buffer, number);
    const bool whole = !settings.on(kPlaneMemories) && settings[kPieces] == 1;
    *result = whole ? g_steal_pointer(&buffer) : cut_up(buffer);
    label(*result, number);
    send_events(number);
    ++position_;
    ++made;
    time_ += duration();
    return GST_FLOW_OK;
  }

 private:
  guint scheduled_caps() const {
    return position_ / settings[kFramesPerCaps] % gst_caps_get_size(schedule);
  }

  GstClockTime duration() const {
    if (info_.fps_n == 0) return GST_SECOND / 30;
    return gst_util_uint64_scale_int(GST_SECOND, info_.fps_d, info_.fps_n);
  }

  void add_video_meta(GstBuffer* buffer, gsize* offsets, gint* strides) const {
    gst_buffer_add_video_meta_full(buffer, GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_INFO_FORMAT(&info_),
                                   info_.width, info_.height, GST_VIDEO_INFO_N_PLANES(&info_),
                                   offsets, strides);
  }

  GstBuffer* allocate_padded() const {
    const size_t padding = settings[kPadding];
    const Planes planes = planes_at(info_, nullptr);
    GstVideoInfo layout = info_;
    layout.size = 0;
    for (size_t i = 0; i < planes.size(); ++i) {
      layout.offset[i] = layout.size + padding;
      layout.stride[i] = static_cast<gint>(planes[i].row_bytes + padding);
      layout.size = layout.offset[i] + layout.stride[i] * planes[i].rows;
    }
    GstMemory* memory = is_cuda(schedule, caps_index_)
                            ? allocate_cuda_memory(context, stream_, layout)
                            : gst_allocator_alloc(nullptr, layout.size, nullptr);
    GstBuffer* buffer = gst_buffer_new();
    gst_buffer_append_memory(buffer, memory);
    add_video_meta(buffer, layout.offset, layout.stride);
    return buffer;
  }

  GstBuffer* cut_up(GstBuffer* whole) const {
    const size_t size = gst_buffer_get_size(whole);
    GstBuffer* buffer = gst_buffer_new();
    std::vector<size_t> cuts{0};
    if (settings.on(kPlaneMemories)) {
      GstVideoMeta* meta = gst_buffer_get_video_meta(whole);
      cuts.insert(cuts.end(), meta->offset + 1, meta->offset + meta->n_planes);
      add_video_meta(buffer, meta->offset, meta->stride);
    } else {
      for (int64_t i = 1; i < settings[kPieces]; ++i) cuts.push_back(size * i / settings[kPieces]);
    }
    cuts.push_back(size);
    for (size_t i = 1; i < cuts.size(); ++i) {
      gst_buffer_append_memory(buffer, gst_memory_copy(gst_buffer_peek_memory(whole, 0),
                                                       static_cast<gssize>(cuts[i - 1]),
                                                       static_cast<gssize>(cuts[i] - cuts[i - 1])));
    }
    return buffer;
  }

  void paint(GstBuffer* buffer, uint32_t number) {
    const Pattern pattern = settings.on(kCheap) ? Pattern::kCheap : Pattern::kFull;
    GstCudaMemory* memory = cuda_memory_of(buffer);
    if (memory == nullptr || settings.on(kCpuMap)) {
      write_stamp(MappedFrame(buffer, info_, GST_MAP_WRITE).planes(), pattern, number);
      return;
    }
    const std::chrono::microseconds delay(settings[kGpuDelay]);
    std::unique_ptr<Lane>& lane = lanes_[delay.count() > 0 ? position_ % lanes_.size() : 0];
    if (lane == nullptr) lane = std::make_unique<Lane>(context);
    const MappedFrame frame(buffer, info_, GST_MAP_WRITE | GST_MAP_CUDA);
    // A pool that swaps the memory on a write map has made a copy that nobody asked for.
    if (cuda_memory_of(buffer) != memory)
      throw std::runtime_error("the pool gave read-only memory");
    lane->write(frame.planes(), pattern, number, gst_cuda_memory_get_stream(memory), delay);
  }

  void label(GstBuffer* buffer, uint32_t number) const {
    GST_BUFFER_PTS(buffer) = time_;
    GST_BUFFER_DURATION(buffer) = duration();
    if (settings.on(kOffsets)) {
      GST_BUFFER_OFFSET(buffer) = number;
      GST_BUFFER_OFFSET_END(buffer) = uint64_t{number} + 1;
    }
    if (settings.on(kDetails)) {
      GST_BUFFER_DTS(buffer) = time_;
      GST_BUFFER_PTS(buffer) = time_ + GST_MSECOND;
      if (number % 2 == 1) GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DELTA_UNIT);
      if (number % 3 == 1) GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_MARKER);
      if (number % 5 == 1) GST_BUFFER_FLAG_SET(buffer, GST_VIDEO_BUFFER_FLAG_TFF);
      if (number % 7 == 1) GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_CORRUPTED);
    }
    if (settings[kTensorBytes] > 0) add_tensors(buffer, number, settings[kTensorBytes]);
    if (settings.on(kAnalytics)) add_analytics(buffer, number, settings.on(kForeignEntry));
    if (settings.on(kMetas)) add_metas(buffer, number, settings[kMetaFiller]);
    if (settings.on(kOpaqueMeta)) add_opaque_meta(buffer);
  }

  void send_events(uint32_t number) const {
    const int64_t interval = settings[kEventInterval];
    if (interval == 0 || number % interval != 0) return;
    // GstBaseSrc queues these behind its segment. gst_element_send_event would take the state lock,
    // which a streaming thread must not.
    auto* element = GST_ELEMENT(element_);
    const auto send = GST_ELEMENT_GET_CLASS(element)->send_event;
    g_autofree char* title = g_strdup_printf("frame %u", number);
    send(element, gst_event_new_tag(gst_tag_list_new(GST_TAG_TITLE, title, nullptr)));
    GstStructure* fields = gst_structure_new("stamp", "number", G_TYPE_UINT, number, nullptr);
    if (settings.on(kOpaqueEvent)) gst_structure_set(fields, "from", G_TYPE_POINTER, this, nullptr);
    send(element, gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM, fields));
  }

  GstBaseSrc* element_;
  GstCudaStream* stream_ = nullptr;
  std::array<std::unique_ptr<Lane>, kOverlappingLanes> lanes_;
  guint caps_index_ = 0;
  GstVideoInfo info_{};
  int64_t position_ = 0;
  GstClockTime time_ = 0;
};

struct StampSrc {
  GstPushSrc parent;
  Source* source;
};
struct StampSrcClass {
  GstPushSrcClass parent;
};

Source& source_of(gpointer element) {
  return *static_cast<StampSrc*>(element)->source;
}

}  // namespace

G_DEFINE_TYPE(StampSrc, stamp_src, GST_TYPE_PUSH_SRC)

static void stamp_src_init(StampSrc* self) {
  g_type_ensure(GST_TYPE_VIDEO_MULTIVIEW_FLAGSET);  // for `caps`; here, so that consumers lack it
  self->source = new Source(GST_BASE_SRC(self));
  gst_base_src_set_format(GST_BASE_SRC(self), GST_FORMAT_TIME);
}

static void install_properties(GObjectClass* object) {
  object->set_property = [](GObject* self, guint id, const GValue* value, GParamSpec*) {
    Source& source = source_of(self);
    if (id == kCapsProperty) {
      gst_caps_replace(&source.schedule, static_cast<GstCaps*>(g_value_get_boxed(value)));
      return;
    }
    source.settings.set_property(id, value);
    if (id == kLive + 1) gst_base_src_set_live(GST_BASE_SRC(self), source.settings.on(kLive));
  };
  object->get_property = [](GObject* self, guint id, GValue* value, GParamSpec*) {
    if (id == kCapsProperty) return gst_value_set_caps(value, source_of(self).schedule);
    if (id == kMadeProperty) return g_value_set_int64(value, source_of(self).made);
    source_of(self).settings.get_property(id, value);
  };
  Settings::install(object, kSettings);
  g_object_class_install_property(object, kCapsProperty,
                                  g_param_spec_boxed("caps", nullptr, "Fixed caps, used in turn",
                                                     GST_TYPE_CAPS, G_PARAM_READWRITE));
  g_object_class_install_property(object, kMadeProperty,
                                  g_param_spec_int64("made", nullptr, "Frames made since the start",
                                                     0, G_MAXINT64, 0, G_PARAM_READABLE));
}

static void stamp_src_class_init(StampSrcClass* klass) {
  install_properties(G_OBJECT_CLASS(klass));
  G_OBJECT_CLASS(klass)->finalize = [](GObject* self) {
    delete &source_of(self);
    G_OBJECT_CLASS(stamp_src_parent_class)->finalize(self);
  };

  auto* element = GST_ELEMENT_CLASS(klass);
  gst_element_class_set_static_metadata(element, "Stamp source", "Source/Video",
                                        "Makes numbered frames", "gst-cudaipc");
  g_autoptr(GstCaps) caps = gst_caps_from_string(kRawVideoCaps);
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));
  element->set_context = [](GstElement* self, GstContext* context) {
    gst_cuda_handle_set_context(self, context, source_of(self).device(), &source_of(self).context);
    GST_ELEMENT_CLASS(stamp_src_parent_class)->set_context(self, context);
  };

  auto* base = GST_BASE_SRC_CLASS(klass);
  base->start = [](GstBaseSrc* self) { return succeeds(self, [&] { source_of(self).start(); }); };
  base->stop = [](GstBaseSrc* self) -> gboolean {
    source_of(self).stop();
    return TRUE;
  };
  base->unlock = [](GstBaseSrc* self) -> gboolean {
    source_of(self).settings.interrupt(true);
    return TRUE;
  };
  base->unlock_stop = [](GstBaseSrc* self) -> gboolean {
    source_of(self).settings.interrupt(false);
    return TRUE;
  };
  base->negotiate = [](GstBaseSrc* self) -> gboolean { return source_of(self).negotiate(); };
  base->decide_allocation = [](GstBaseSrc* self, GstQuery* query) -> gboolean {
    return source_of(self).decide_allocation(query);
  };
  base->is_seekable = [](GstBaseSrc*) -> gboolean { return TRUE; };
  base->do_seek = [](GstBaseSrc* self, GstSegment* segment) -> gboolean {
    source_of(self).seek(segment);
    return TRUE;
  };
  base->get_times = [](GstBaseSrc* self, GstBuffer* buffer, GstClockTime* start, GstClockTime*) {
    if (gst_base_src_is_live(self)) *start = GST_BUFFER_PTS(buffer);
  };
  base->query = [](GstBaseSrc* self, GstQuery* query) -> gboolean {
    if (GST_QUERY_TYPE(query) == GST_QUERY_CONTEXT &&
        gst_cuda_handle_context_query(GST_ELEMENT(self), query, source_of(self).context)) {
      return TRUE;
    }
    if (GST_QUERY_TYPE(query) == GST_QUERY_LATENCY) {  // it can fall behind by any amount
      gst_query_set_latency(query, gst_base_src_is_live(self), 0, GST_CLOCK_TIME_NONE);
      return TRUE;
    }
    return GST_BASE_SRC_CLASS(stamp_src_parent_class)->query(self, query);
  };
  GST_PUSH_SRC_CLASS(klass)->create = [](GstPushSrc* self, GstBuffer** buffer) {
    return guarded(self, GST_FLOW_ERROR, [&] { return source_of(self).create(buffer); });
  };
}

}  // namespace cudaipc::kit
