// stampsink: checks stamped frames, and misbehaves in the ways that a real consumer might.
#include <gst/base/gstbasesink.h>

#include <array>
#include <random>
#include <stdexcept>

#include "elements.hpp"
#include "metas.hpp"
#include "settings.hpp"
#include "verifier.hpp"

namespace cudaipc::kit {
namespace {

enum : uint8_t {
  kLimit,
  kRecord,
  kHold,
  kSleep,
  kJitter,
  kGpuDelay,
  kCheap,
  kDigest,
  kCpuMap,
  kVideoMeta,
  kSettingCount
};
constexpr std::array<Setting, kSettingCount> kSettings{{
    {"limit", "Stall once this many frames are checked; -1 = never", G_TYPE_INT64, -1},
    {"record", "Post a message for each frame and event", G_TYPE_BOOLEAN, 0},
    {"hold", "Keep the newest n frames, and check each again at its release; -1 = all",
     G_TYPE_INT64, 0},
    {"sleep-us", "Sleep this long before reading each frame", G_TYPE_INT64, 0},
    {"jitter-us", "Sleep up to this long before reading one frame in 64", G_TYPE_INT64, 0},
    {"gpu-delay-us", "Read after a kernel this long, and drop the buffer at once", G_TYPE_INT64, 0},
    {"cheap", "Expect cheap stamps, and read only two corners", G_TYPE_BOOLEAN, 0},
    {"digest", "Expect no stamps, and record each frame's MD5", G_TYPE_BOOLEAN, 0},
    {"cpu-map", "Read CUDA memory through a CPU map", G_TYPE_BOOLEAN, 0},
    {"video-meta", "Understand GstVideoMeta", G_TYPE_BOOLEAN, 1},
}};
constexpr guint kReportProperty = kSettingCount + 1;

class Sink {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the jitter is the same in every run.
  explicit Sink(GstBaseSink* element) : element_(element) {}

  Settings settings{kSettings};
  Verifier verifier;

  bool set_caps(GstCaps* caps) {
    cuda_caps_ = gst_caps_features_contains(gst_caps_get_features(caps, 0),
                                            GST_CAPS_FEATURE_MEMORY_CUDA_MEMORY) != 0;
    return gst_video_info_from_caps(&info_, caps) != 0;
  }

  GstFlowReturn render(GstBuffer* buffer) {
    while (!settings.wait_until_above(kLimit, verifier.frames())) {
      const GstFlowReturn flow = gst_base_sink_wait_preroll(element_);
      if (flow != GST_FLOW_OK) return flow;
    }
    if (cuda_caps_ && cuda_memory_of(buffer) == nullptr) {
      throw std::runtime_error("system memory came under CUDA caps");
    }
    dawdle();
    const Reading reading{settings.on(kCheap) ? Pattern::kCheap : Pattern::kFull,
                          settings.on(kDigest), settings.on(kCpuMap), settings.on(kVideoMeta)};
    if (settings.on(kGpuDelay)) {
      verifier.check_later(buffer, info_, reading, std::chrono::microseconds(settings[kGpuDelay]));
      return GST_FLOW_OK;
    }
    const std::lock_guard lock(frame_mutex_);
    const Verdict verdict = verifier.check(buffer, info_, reading);
    if (settings.on(kHold)) verifier.hold(buffer, info_, reading, verdict.number, settings[kHold]);
    if (settings.on(kRecord)) record_frame(buffer, verdict);
    return GST_FLOW_OK;
  }

  // A frame that is in the report has also been held and recorded.
  GstStructure* report() {
    const std::lock_guard lock(frame_mutex_);
    return verifier.report();
  }

  void observe(GstEvent* event) {
    if (GST_EVENT_TYPE(event) == GST_EVENT_EOS) verifier.finish();
    if (!settings.on(kRecord)) return;
    GstStructure* record = gst_structure_new("stream-event", "type", G_TYPE_STRING,
                                             GST_EVENT_TYPE_NAME(event), nullptr);
    if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) {
      const GstSegment* segment = nullptr;
      gst_event_parse_segment(event, &segment);
      gst_structure_set(record, "start", G_TYPE_UINT64, segment->start, "time", G_TYPE_UINT64,
                        segment->time, "rate", G_TYPE_DOUBLE, segment->rate, nullptr);
    } else if (const GstStructure* content = gst_event_get_structure(event)) {
      gst_structure_set(record, "name", G_TYPE_STRING, gst_structure_get_name(content), "content",
                        GST_TYPE_STRUCTURE, content, nullptr);
    }
    post(record);
  }

 private:
  void dawdle() {
    int64_t pause = settings[kSleep];
    if (settings.on(kJitter) && random_() % 64 == 0) {
      pause += static_cast<int64_t>(random_() % settings[kJitter]);
    }
    if (pause > 0) g_usleep(pause);
  }

  void record_frame(GstBuffer* buffer, const Verdict& verdict) {
    GstStructure* record = gst_structure_new(
        "frame", "format", G_TYPE_STRING, GST_VIDEO_INFO_NAME(&info_), "problem", G_TYPE_STRING,
        verdict.problem.c_str(), "digest", G_TYPE_STRING, verdict.digest.c_str(), "cuda",
        G_TYPE_BOOLEAN, cuda_memory_of(buffer) != nullptr, "read-only", G_TYPE_BOOLEAN,
        GST_MEMORY_IS_READONLY(gst_buffer_peek_memory(buffer, 0)), nullptr);
    const std::pair<const char*, guint64> figures[] = {
        {"number", verdict.number},
        {"width", info_.width},
        {"height", info_.height},
        {"pts", GST_BUFFER_PTS(buffer)},
        {"dts", GST_BUFFER_DTS(buffer)},
        {"duration", GST_BUFFER_DURATION(buffer)},
        {"offset", GST_BUFFER_OFFSET(buffer)},
        {"offset-end", GST_BUFFER_OFFSET_END(buffer)},
        {"flags", GST_BUFFER_FLAGS(buffer)},
        {"running-time",
         gst_segment_to_running_time(&element_->segment, GST_FORMAT_TIME, GST_BUFFER_PTS(buffer))},
        {"base-time", gst_element_get_base_time(GST_ELEMENT(element_))},
        {"arrival", gst_element_get_current_running_time(GST_ELEMENT(element_))},
    };
    for (const auto& [name, figure] : figures) {
      gst_structure_set(record, name, G_TYPE_UINT64, figure, nullptr);
    }
    GValue metas = G_VALUE_INIT;
    describe_metas(buffer, &metas);
    gst_structure_take_value(record, "metas", &metas);
    post(record);
  }

  void post(GstStructure* record) {
    gst_element_post_message(GST_ELEMENT(element_),
                             gst_message_new_element(GST_OBJECT(element_), record));
  }

  GstBaseSink* element_;
  GstVideoInfo info_{};
  bool cuda_caps_ = false;
  std::mutex frame_mutex_;
  std::minstd_rand random_;
};

struct StampSink {
  GstBaseSink parent;
  Sink* sink;
};
struct StampSinkClass {
  GstBaseSinkClass parent;
};

Sink& sink_of(gpointer element) {
  return *static_cast<StampSink*>(element)->sink;
}

void recheck(GstElement* self) {
  succeeds(self, [&] { sink_of(self).verifier.recheck_held(); });
}

void release(GstElement* self) {
  succeeds(self, [&] { sink_of(self).verifier.release_held(); });
}

void add_action(gpointer klass, const char* name, void (*action)(GstElement*)) {
  g_signal_new_class_handler(name, G_TYPE_FROM_CLASS(klass),
                             static_cast<GSignalFlags>(G_SIGNAL_RUN_LAST | G_SIGNAL_ACTION),
                             G_CALLBACK(action), nullptr, nullptr, nullptr, G_TYPE_NONE, 0);
}

}  // namespace

G_DEFINE_TYPE(StampSink, stamp_sink, GST_TYPE_BASE_SINK)

static void stamp_sink_init(StampSink* self) {
  auto* base = GST_BASE_SINK(self);
  self->sink = new Sink(base);
  gst_base_sink_set_sync(base, FALSE);
  gst_base_sink_set_last_sample_enabled(base, FALSE);
}

static void stamp_sink_class_init(StampSinkClass* klass) {
  auto* object = G_OBJECT_CLASS(klass);
  object->set_property = [](GObject* self, guint id, const GValue* value, GParamSpec*) {
    sink_of(self).settings.set_property(id, value);
  };
  object->get_property = [](GObject* self, guint id, GValue* value, GParamSpec*) {
    if (id == kReportProperty) return g_value_take_boxed(value, sink_of(self).report());
    sink_of(self).settings.get_property(id, value);
  };
  object->finalize = [](GObject* self) {
    delete &sink_of(self);
    G_OBJECT_CLASS(stamp_sink_parent_class)->finalize(self);
  };
  Settings::install(object, kSettings);
  g_object_class_install_property(object, kReportProperty,
                                  g_param_spec_boxed("report", nullptr, "The score so far",
                                                     GST_TYPE_STRUCTURE, G_PARAM_READABLE));
  add_action(klass, "recheck", recheck);
  add_action(klass, "release", release);

  auto* element = GST_ELEMENT_CLASS(klass);
  gst_element_class_set_static_metadata(element, "Stamp sink", "Sink/Video",
                                        "Checks numbered frames", "gst-cudaipc");
  g_autoptr(GstCaps) caps = gst_caps_from_string(kRawVideoCaps);
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));

  auto* base = GST_BASE_SINK_CLASS(klass);
  base->stop = [](GstBaseSink* self) {
    return succeeds(self, [&] { sink_of(self).verifier.finish(); });
  };
  base->unlock = [](GstBaseSink* self) -> gboolean {
    sink_of(self).settings.interrupt(true);
    return TRUE;
  };
  base->unlock_stop = [](GstBaseSink* self) -> gboolean {
    sink_of(self).settings.interrupt(false);
    return TRUE;
  };
  base->set_caps = [](GstBaseSink* self, GstCaps* caps) -> gboolean {
    return sink_of(self).set_caps(caps);
  };
  base->propose_allocation = [](GstBaseSink* self, GstQuery* query) -> gboolean {
    if (sink_of(self).settings.on(kVideoMeta)) {
      gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
      gst_query_add_allocation_meta(query, GST_VIDEO_CROP_META_API_TYPE, nullptr);
    }
    return TRUE;
  };
  base->event = [](GstBaseSink* self, GstEvent* event) {
    succeeds(self, [&] { sink_of(self).observe(event); });
    return GST_BASE_SINK_CLASS(stamp_sink_parent_class)->event(self, event);
  };
  base->render = [](GstBaseSink* self, GstBuffer* buffer) {
    return guarded(self, GST_FLOW_ERROR, [&] { return sink_of(self).render(buffer); });
  };
}

}  // namespace cudaipc::kit
