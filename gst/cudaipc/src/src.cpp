#include <gst/base/gstpushsrc.h>

#include <cmath>

#include "base/limits.hpp"
#include "cudaipc/common/report.hpp"
#include "cudaipc/element.hpp"
#include "cudaipc/src/src_stream.hpp"
#include "cudaipc/src/uri.hpp"

namespace cudaipc::gst {
namespace {

using Source = ElementState<SourceSettings, SourceStream>;
using Instance = ElementInstance<GstPushSrc, GstBaseSrcClass, Source>;

Source& source_of(gpointer instance) {
  return Instance::state_of(instance);
}

template <typename Result, typename Body>
Result on_stream(GstBaseSrc* element, Result on_error, const Body& body) noexcept {
  const auto stream = source_of(element).running();
  return stream ? or_post_error(element, on_error, [&] { return body(*stream); }) : on_error;
}

enum Property : uint8_t {
  kAddress = 1,
  kDeviceId,
  kIoMode,
  kConnectionTimeout,
  kBufferSize,
  kProcessingDeadline,
  kDelivery,
  kMaxRate,
  kBusyPoll,
  kMaxHeld,
  kReconnect,
  kTimestamps,
  kIpcStats,
  kStallTimeout,
};

guint timeout_seconds(const SubscriberOptions& options) {
  return options.connection_timeout_ms < 0
             ? 0
             : static_cast<guint>(options.connection_timeout_ms / 1000);
}

int64_t timeout_ms(guint seconds) {
  return seconds == 0 ? -1 : int64_t{seconds} * 1000;
}

// A time above 0 never becomes 0, which means none.
int64_t rounded_ms(double seconds) {
  return seconds > 0 ? std::max<int64_t>(std::llround(seconds * 1000), 1) : 0;
}

void install_properties(GObjectClass* object) {
  const SourceSettings defaults;
  const auto install = [object](Property id, GParamSpec* spec) {
    g_object_class_install_property(object, id, spec);
  };
  install(kAddress, address_property());
  install(kDeviceId, device_property());
  install(kIoMode, g_param_spec_enum("io-mode", "I/O mode", "Whether frames are copied",
                                     io_mode_type(), 0, kSettingFlags));
  install(kConnectionTimeout,
          g_param_spec_uint("connection-timeout", "Connection timeout",
                            "Seconds to wait for the producer's socket (0 = for ever, unlike in "
                            "the C API, where 0 = no wait)",
                            0, G_MAXINT, timeout_seconds(defaults.subscriber), kSettingFlags));
  install(kBufferSize,
          g_param_spec_uint("buffer-size", "Buffer size", "Frames that may wait for this consumer",
                            1, G_MAXINT, defaults.subscriber.buffer_size, kSettingFlags));
  install(kProcessingDeadline,
          g_param_spec_uint64("processing-deadline", "Processing deadline",
                              "Nanoseconds to report as latency", 0, G_MAXUINT64,
                              defaults.processing_deadline,
                              static_cast<GParamFlags>(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS |
                                                       int{GST_PARAM_MUTABLE_PLAYING})));
  install(kDelivery, g_param_spec_enum("delivery", "Delivery", "What a full queue leads to",
                                       delivery_type(), 0, kSettingFlags));
  install(kMaxRate, g_param_spec_double("max-rate", "Maximum rate",
                                        "Frames a second wanted; the rest are never sent (0 = all)",
                                        0, G_MAXDOUBLE, 0, kSettingFlags));
  install(kBusyPoll,
          g_param_spec_boolean("busy-poll", "Busy poll", "Spend a core to avoid the wake-up delay",
                               FALSE, kSettingFlags));
  install(kMaxHeld,
          g_param_spec_uint("max-held", "Maximum held",
                            "Imported frames that downstream may hold; more are copied", 0,
                            limits::kMaxHeld, defaults.subscriber.max_held, kSettingFlags));
  install(kReconnect, g_param_spec_enum("reconnect", "Reconnect",
                                        "When to wait, without limit, for another producer",
                                        reconnect_type(), 0, kSettingFlags));
  install(kTimestamps, g_param_spec_enum("timestamps", "Timestamps", "Which times buffers carry",
                                         timestamps_type(), 0, kSettingFlags));
  install(kIpcStats, stats_property());
  install(kStallTimeout,
          g_param_spec_double("stall-timeout", "Stall timeout",
                              "Seconds with no frame after which a frozen producer is an error, "
                              "and a quiet one a warning (0 = never)",
                              0, 86400, 0, kSettingFlags));
}

void set_property(GObject* object, guint id, const GValue* value, GParamSpec* spec) {
  Source& source = source_of(object);
  std::unique_lock lock(source.mutex);
  SourceSettings& settings = source.settings;
  SubscriberOptions& options = settings.subscriber;
  const GstClockTime old_deadline = settings.processing_deadline;
  // clang-format off
  switch (id) {
    case kAddress: options.address = string_in(value, kDefaultAddress); break;
    case kDeviceId: settings.device_id = g_value_get_int(value); break;
    case kIoMode: settings.io_mode = static_cast<IoMode>(g_value_get_enum(value)); break;
    case kConnectionTimeout: options.connection_timeout_ms = timeout_ms(g_value_get_uint(value)); break;
    case kStallTimeout: options.stall_timeout_ms = rounded_ms(g_value_get_double(value)); break;
    case kBufferSize: options.buffer_size = g_value_get_uint(value); break;
    case kProcessingDeadline: settings.processing_deadline = g_value_get_uint64(value); break;
    case kDelivery: options.delivery = static_cast<Delivery>(g_value_get_enum(value)); break;
    case kMaxRate: options.max_rate = g_value_get_double(value); break;
    case kBusyPoll: options.busy_poll = g_value_get_boolean(value) != FALSE; break;
    case kMaxHeld: options.max_held = g_value_get_uint(value); break;
    case kReconnect: options.reconnect = static_cast<Reconnect>(g_value_get_enum(value)); break;
    case kTimestamps: settings.timestamps = static_cast<Timestamps>(g_value_get_enum(value)); break;
    default: G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
  }
  // clang-format on
  const bool latency_changed = settings.processing_deadline != old_deadline;
  lock.unlock();
  if (latency_changed) {
    gst_element_post_message(GST_ELEMENT(object), gst_message_new_latency(GST_OBJECT(object)));
  }
}

void get_property(GObject* object, guint id, GValue* value, GParamSpec* spec) {
  Source& source = source_of(object);
  or_post_error(object, false, [&] {
    const SourceSettings settings = source.current_settings();
    const SubscriberOptions& options = settings.subscriber;
    // clang-format off
    switch (id) {
      case kAddress: g_value_set_string(value, options.address.c_str()); break;
      case kDeviceId: g_value_set_int(value, settings.device_id); break;
      case kIoMode: g_value_set_enum(value, static_cast<gint>(settings.io_mode)); break;
      case kConnectionTimeout: g_value_set_uint(value, timeout_seconds(options)); break;
      case kStallTimeout: g_value_set_double(value, static_cast<double>(options.stall_timeout_ms) / 1000); break;
      case kBufferSize: g_value_set_uint(value, options.buffer_size); break;
      case kProcessingDeadline: g_value_set_uint64(value, settings.processing_deadline); break;
      case kDelivery: g_value_set_enum(value, static_cast<gint>(options.delivery)); break;
      case kMaxRate: g_value_set_double(value, options.max_rate); break;
      case kBusyPoll: g_value_set_boolean(value, options.busy_poll ? TRUE : FALSE); break;
      case kMaxHeld: g_value_set_uint(value, options.max_held); break;
      case kReconnect: g_value_set_enum(value, static_cast<gint>(options.reconnect)); break;
      case kTimestamps: g_value_set_enum(value, static_cast<gint>(settings.timestamps)); break;
      case kIpcStats: g_value_take_boxed(value, source.current_stats()); break;
      default: G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
    }
    // clang-format on
    return true;
  });
}

gboolean start(GstBaseSrc* element) {
  Source& source = source_of(element);
  return or_post_error(element, FALSE, [&] {
    source.log->read_thresholds();
    source.begin(
        std::make_shared<SourceStream>(element, source.current_settings(), source.contexts));
    return TRUE;
  });
}

gboolean stop(GstBaseSrc* element) {
  return or_post_error(element, FALSE, [&] {
    source_of(element).end();
    return TRUE;
  });
}

GstCaps* get_caps(GstBaseSrc* element, GstCaps* filter) {
  const auto stream = source_of(element).running();
  Ref<GstCaps> caps = stream ? stream->possible_caps() : nullptr;
  if (!caps) caps.reset(gst_pad_get_pad_template_caps(GST_BASE_SRC_PAD(element)));
  return filtered(std::move(caps), filter);
}

gboolean negotiate(GstBaseSrc* element) {
  return on_stream(element, FALSE,
                   [](SourceStream& stream) { return stream.negotiate() ? TRUE : FALSE; });
}

gboolean decide_allocation(GstBaseSrc* element, GstQuery* query) {
  return on_stream(element, FALSE, [query](SourceStream& stream) {
    stream.decide_allocation(query);
    return TRUE;
  });
}

GstFlowReturn create(GstBaseSrc* element, guint64 /*offset*/, guint /*size*/, GstBuffer** buffer) {
  const GstFlowReturn flow = on_stream(
      element, GST_FLOW_ERROR, [buffer](SourceStream& stream) { return stream.create(buffer); });
  // A source that has failed must not hold its producer back until somebody stops it.
  if (flow <= GST_FLOW_NOT_NEGOTIATED) {
    if (const auto stream = source_of(element).running()) stream->stop();
  }
  return flow;
}

gboolean on_query(GstBaseSrc* element, GstQuery* query) {
  Source& source = source_of(element);
  if (GST_QUERY_TYPE(query) == GST_QUERY_LATENCY) {
    gst_query_set_latency(
        query, TRUE,
        std::min(source.current_settings().processing_deadline, GST_CLOCK_TIME_NONE - 1),
        GST_CLOCK_TIME_NONE);
    return TRUE;
  }
  if (GST_QUERY_TYPE(query) == GST_QUERY_CONTEXT &&
      source.contexts.answer(GST_ELEMENT(element), query)) {
    return TRUE;
  }
  return Instance::parent_class->query(element, query);
}

// GstBaseSrc calls this for each buffer that it goes on to push. The source syncs to no clock.
void get_times(GstBaseSrc* element, GstBuffer* buffer, GstClockTime* start, GstClockTime* end) {
  *start = *end = GST_CLOCK_TIME_NONE;
  if (const auto stream = source_of(element).running()) stream->stamp_before_push(buffer);
}

// GstBaseSrc calls unlock() on the thread that changes the state, and does not say why.
thread_local bool is_pausing = false;

GstStateChangeReturn change_state(GstElement* element, GstStateChange change) {
  is_pausing = change == GST_STATE_CHANGE_PLAYING_TO_PAUSED;
  const GstStateChangeReturn result =
      GST_ELEMENT_CLASS(Instance::parent_class)->change_state(element, change);
  is_pausing = false;
  return result;
}

gboolean send_event(GstElement* element, GstEvent* sent) {
  Ref<GstEvent> event(sent);
  // GstBaseSrc refuses a seek from downstream, but would carry out one from the application.
  if (GST_EVENT_TYPE(sent) == GST_EVENT_SEEK) return FALSE;
  // For EOS it would wait for the streaming thread, which a cudaipcsink downstream may hold until a
  // consumer comes. The caller has the state lock, so not even a stop could end that wait.
  const auto stream = source_of(element).running();
  if (GST_EVENT_TYPE(sent) == GST_EVENT_EOS && stream &&
      gst_pad_get_task_state(GST_BASE_SRC_PAD(element)) == GST_TASK_STARTED) {
    return or_post_error(element, FALSE, [&] {
      stream->request_eos(std::move(event));
      return TRUE;
    });
  }
  return GST_ELEMENT_CLASS(Instance::parent_class)->send_event(element, event.release());
}

template <void (SourceStream::*kAction)()>
gboolean interrupt_or_resume(GstBaseSrc* element) {
  // A pause need not end the wait for a frame, and must not: if the pipeline plays again before
  // create() has returned "flushing", GstBaseSrc stops its task for good.
  if (is_pausing) return TRUE;
  on_stream(element, false, [](SourceStream& stream) {
    (stream.*kAction)();
    return true;
  });
  return TRUE;
}

void init_class(gpointer type_class, gpointer /*data*/) {
  Instance::init_class(type_class);
  auto* object = static_cast<GObjectClass*>(type_class);
  object->set_property = set_property;
  object->get_property = get_property;
  install_properties(object);

  auto* element = static_cast<GstElementClass*>(type_class);
  describe_element(element, GST_PAD_SRC);
  element->change_state = change_state;
  element->send_event = send_event;

  auto* source = static_cast<GstBaseSrcClass*>(type_class);
  source->start = start;
  source->stop = stop;
  source->get_caps = get_caps;
  source->negotiate = negotiate;
  source->decide_allocation = decide_allocation;
  source->create = create;
  source->get_times = get_times;
  source->query = on_query;
  source->unlock = interrupt_or_resume<&SourceStream::interrupt>;
  source->unlock_stop = interrupt_or_resume<&SourceStream::resume>;
}

void init_instance(GTypeInstance* instance, gpointer /*type_class*/) {
  Instance::init_instance(instance).settings.subscriber.address = kDefaultAddress;
  gst_base_src_set_live(GST_BASE_SRC(instance), TRUE);
  gst_base_src_set_format(GST_BASE_SRC(instance), GST_FORMAT_TIME);
}

}  // namespace

GType source_type() {
  static const GType type = [] {
    const GType made =
        g_type_register_static_simple(GST_TYPE_PUSH_SRC, "GstCudaipcSrc", sizeof(GstPushSrcClass),
                                      init_class, sizeof(Instance), init_instance, GTypeFlags{});
    add_uri_handler(made);
    return made;
  }();
  return type;
}

}  // namespace cudaipc::gst
