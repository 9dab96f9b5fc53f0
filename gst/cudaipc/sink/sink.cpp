#include "base/limits.hpp"
#include "cudaipc/common/logging.hpp"
#include "cudaipc/element.hpp"
#include "cudaipc/sink/sink_stream.hpp"

#define GST_CAT_DEFAULT sink_category

namespace cudaipc::gst {
namespace {

using Sink = ElementState<SinkSettings, SinkStream>;
using Instance = ElementInstance<GstBaseSink, GstBaseSinkClass, Sink>;

Sink& sink_of(gpointer instance) {
  return Instance::state_of(instance);
}

// Runs `body` on the running stream. If it throws, the stream fails with that error.
template <typename Result, typename Body>
Result on_stream(GstBaseSink* element, Result on_error, const Body& body) noexcept {
  const auto stream = sink_of(element).running();
  if (!stream) return on_error;
  try {
    return body(*stream);
  } catch (const std::exception& error) {
    stream->fail(error);
    return on_error;
  }
}

enum Property : uint8_t {
  kAddress = 1,
  kDeviceId,
  kIpcMode,
  kWaitForClients,
  kMaxStallMs,
  kPerms,
  kMaxClients,
  kHistory,
  kLinger,
  kMemoryBudget,
  kContentId,
  kNumClients,
  kIpcStats,
};

void install_properties(GObjectClass* object) {
  const PublisherOptions defaults;
  const auto install = [object](Property id, GParamSpec* spec) {
    g_object_class_install_property(object, id, spec);
  };
  install(kAddress, address_property());
  install(kDeviceId, device_property());
  install(kIpcMode,
          g_param_spec_enum("ipc-mode", "IPC mode", "How memory is shared", ipc_mode_type(),
                            static_cast<int>(IpcMode::Auto), kSettingFlags));
  install(kWaitForClients,
          g_param_spec_uint("wait-for-clients", "Wait for clients",
                            "Hold the first frame until this many consumers have joined", 0,
                            limits::kClients, 0, kSettingFlags));
  install(kMaxStallMs,
          g_param_spec_int("max-stall-ms", "Maximum stall",
                           "How long a lossless consumer may block one frame before it is evicted "
                           "(0 = never wait, -1 = for ever)",
                           -1, G_MAXINT, static_cast<gint>(defaults.max_stall_ms), kSettingFlags));
  install(kPerms,
          g_param_spec_uint("perms", "Permissions", "Who may connect, as a file mode such as 0660",
                            0, 0777, defaults.perms, kSettingFlags));
  install(kMaxClients,
          g_param_spec_uint("max-clients", "Maximum clients", "Refuse consumers past this number",
                            1, limits::kClients, defaults.max_clients, kSettingFlags));
  install(kHistory, g_param_spec_int("history", "History",
                                     "Frames kept for access by index (-1 = all, which needs a "
                                     "memory-budget)",
                                     -1, G_MAXINT, 0, kSettingFlags));
  install(kLinger, g_param_spec_boolean("linger", "Linger",
                                        "At EOS, tell consumers but keep serving the history until "
                                        "the pipeline is stopped",
                                        FALSE, kSettingFlags));
  install(kMemoryBudget, g_param_spec_uint64("memory-budget", "Memory budget",
                                             "Bytes of frames that the sink may hold (0 = no limit "
                                             "beyond each consumer's own)",
                                             0, G_MAXUINT64, 0, kSettingFlags));
  install(kContentId, g_param_spec_string("content-id", "Content id",
                                          "Names the video, so that readers of the history notice "
                                          "a restart with another (empty = none)",
                                          "", kSettingFlags));
  install(kNumClients, g_param_spec_uint("num-clients", "Clients", "Consumers that have joined", 0,
                                         G_MAXUINT, 0, kReadOnlyFlags));
  install(kIpcStats, stats_property());
}

void set_property(GObject* object, guint id, const GValue* value, GParamSpec* spec) {
  Sink& sink = sink_of(object);
  const std::lock_guard lock(sink.mutex);
  SinkSettings& settings = sink.settings;
  PublisherOptions& options = settings.publisher;
  // clang-format off
  switch (id) {
    case kAddress: options.address = string_in(value, kDefaultAddress); break;
    case kDeviceId: settings.device_id = g_value_get_int(value); break;
    case kIpcMode: settings.mode = static_cast<IpcMode>(g_value_get_enum(value)); break;
    case kWaitForClients: settings.wait_for_clients = g_value_get_uint(value); break;
    case kMaxStallMs: options.max_stall_ms = g_value_get_int(value); break;
    case kPerms: options.perms = g_value_get_uint(value); break;
    case kMaxClients: options.max_clients = g_value_get_uint(value); break;
    case kHistory: options.history = g_value_get_int(value); break;
    case kLinger: settings.linger = g_value_get_boolean(value) != FALSE; break;
    case kMemoryBudget: options.memory_budget = g_value_get_uint64(value); break;
    case kContentId: options.content_id = string_in(value, ""); break;
    default: G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
  }
  // clang-format on
}

unsigned current_clients(Sink& sink) {
  const auto stream = sink.running();
  return stream ? stream->publisher().clients() : 0;
}

void get_property(GObject* object, guint id, GValue* value, GParamSpec* spec) {
  Sink& sink = sink_of(object);
  or_post_error(object, false, [&] {
    const SinkSettings settings = sink.current_settings();
    const PublisherOptions& options = settings.publisher;
    // clang-format off
    switch (id) {
      case kAddress: g_value_set_string(value, options.address.c_str()); break;
      case kDeviceId: g_value_set_int(value, settings.device_id); break;
      case kIpcMode: g_value_set_enum(value, static_cast<gint>(settings.mode)); break;
      case kWaitForClients: g_value_set_uint(value, settings.wait_for_clients); break;
      case kMaxStallMs: g_value_set_int(value, static_cast<gint>(options.max_stall_ms)); break;
      case kPerms: g_value_set_uint(value, options.perms); break;
      case kMaxClients: g_value_set_uint(value, options.max_clients); break;
      case kHistory: g_value_set_int(value, static_cast<gint>(options.history)); break;
      case kLinger: g_value_set_boolean(value, settings.linger ? TRUE : FALSE); break;
      case kMemoryBudget: g_value_set_uint64(value, options.memory_budget); break;
      case kContentId: g_value_set_string(value, options.content_id.c_str()); break;
      case kNumClients: g_value_set_uint(value, current_clients(sink)); break;
      case kIpcStats: g_value_take_boxed(value, sink.current_stats()); break;
      default: G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
    }
    // clang-format on
    return true;
  });
}

gboolean start(GstBaseSink* element) {
  Sink& sink = sink_of(element);
  return or_post_error(element, FALSE, [&] {
    sink.log->read_thresholds();
    sink.begin(SinkStream::start(element, sink.current_settings(), sink.contexts));
    return TRUE;
  });
}

gboolean stop(GstBaseSink* element) {
  return or_post_error(element, FALSE, [&] {
    sink_of(element).end();
    return TRUE;
  });
}

using Interruption = SinkStream::Interruption;

template <Interruption kWhy, bool kInterrupted>
gboolean interrupt(GstBaseSink* element) {
  return on_stream(element, TRUE, [](SinkStream& stream) {
    stream.interrupt(kWhy, kInterrupted);
    return TRUE;
  });
}

// The stream runs from PAUSED on. GstBaseSink would start and stop it with READY, but there
// properties may still be changed, and a pipeline rests between two streams.
GstStateChangeReturn change_state(GstElement* element, GstStateChange change) {
  const bool starting = change == GST_STATE_CHANGE_READY_TO_PAUSED;
  if (starting && start(GST_BASE_SINK(element)) == FALSE) return GST_STATE_CHANGE_FAILURE;
  // GstBaseSink takes the preroll lock for this change without calling unlock(), although the
  // streaming thread may already hold that lock while it waits for a consumer.
  const bool playing = change == GST_STATE_CHANGE_PAUSED_TO_PLAYING;
  if (playing) interrupt<Interruption::StartingToPlay, true>(GST_BASE_SINK(element));
  const GstStateChangeReturn result =
      GST_ELEMENT_CLASS(Instance::parent_class)->change_state(element, change);
  if (playing) interrupt<Interruption::StartingToPlay, false>(GST_BASE_SINK(element));
  if (change == GST_STATE_CHANGE_PAUSED_TO_READY ||
      (starting && result == GST_STATE_CHANGE_FAILURE)) {
    stop(GST_BASE_SINK(element));
  }
  return result;
}

GstCaps* get_caps(GstBaseSink* element, GstCaps* filter) {
  const auto stream = sink_of(element).running();
  const bool on_host =
      stream ? !stream->device() : sink_of(element).current_settings().mode == IpcMode::Host;
  if (on_host) return filtered(supported_caps(false), filter);
  return filtered(Ref<GstCaps>(gst_pad_get_pad_template_caps(GST_BASE_SINK_PAD(element))), filter);
}

gboolean set_caps(GstBaseSink* element, GstCaps* caps) {
  return on_stream(element, FALSE, [&](SinkStream& stream) {
    stream.set_caps(caps);
    return TRUE;
  });
}

gboolean propose_allocation(GstBaseSink* element, GstQuery* query) {
  const auto stream = sink_of(element).running();
  try {
    if (stream) stream->propose_allocation(query);
    return stream ? TRUE : FALSE;
  } catch (const std::exception& error) {
    // This is no error, because upstream may ask about caps that it never uses.
    GST_INFO_OBJECT(element, "Not answering an allocation query. %s", error.what());
    return FALSE;
  }
}

gboolean on_query(GstBaseSink* element, GstQuery* query) {
  if (GST_QUERY_TYPE(query) == GST_QUERY_CONTEXT &&
      sink_of(element).contexts.answer(GST_ELEMENT(element), query)) {
    return TRUE;
  }
  if (GST_QUERY_TYPE(query) == GST_QUERY_DRAIN || GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION) {
    // Upstream may need all its buffers back before it can go on.
    on_stream(element, false, [](SinkStream& stream) {
      stream.release_upstream_buffers();
      return true;
    });
  }
  return Instance::parent_class->query(element, query);
}

gboolean on_event(GstBaseSink* element, GstEvent* event) {
  on_stream(element, false, [&](SinkStream& stream) {
    stream.forward(event);
    return true;
  });
  return Instance::parent_class->event(element, event);
}

GstFlowReturn wait_event(GstBaseSink* element, GstEvent* event) {
  const GstFlowReturn flow = Instance::parent_class->wait_event(element, event);
  if (flow != GST_FLOW_OK || GST_EVENT_TYPE(event) != GST_EVENT_EOS) return flow;
  return on_stream(element, GST_FLOW_ERROR,
                   [event](SinkStream& stream) { return stream.finish(event); });
}

GstFlowReturn render(GstBaseSink* element, GstBuffer* buffer) {
  return on_stream(element, GST_FLOW_ERROR,
                   [buffer](SinkStream& stream) { return stream.render(buffer); });
}

// Applications stop a pipeline at EOS, so a sink that lingers posts another message in its place.
gboolean post_message(GstElement* element, GstMessage* message) {
  const auto stream =
      GST_MESSAGE_TYPE(message) == GST_MESSAGE_EOS ? sink_of(element).running() : nullptr;
  if (stream && stream->lingers()) {
    gst_message_unref(message);
    message =
        gst_message_new_element(GST_OBJECT(element), gst_structure_new_empty("cudaipc-linger"));
  }
  return GST_ELEMENT_CLASS(Instance::parent_class)->post_message(element, message);
}

void init_class(gpointer type_class, gpointer /*data*/) {
  Instance::init_class(type_class);
  auto* object = static_cast<GObjectClass*>(type_class);
  object->set_property = set_property;
  object->get_property = get_property;
  install_properties(object);

  auto* element = static_cast<GstElementClass*>(type_class);
  describe_element(element, GST_PAD_SINK);
  element->change_state = change_state;
  element->post_message = post_message;

  auto* sink = static_cast<GstBaseSinkClass*>(type_class);
  sink->get_caps = get_caps;
  sink->set_caps = set_caps;
  sink->propose_allocation = propose_allocation;
  sink->query = on_query;
  sink->event = on_event;
  sink->wait_event = wait_event;
  sink->render = render;
  sink->unlock = interrupt<Interruption::Unlock, true>;
  sink->unlock_stop = interrupt<Interruption::Unlock, false>;
}

void init_instance(GTypeInstance* instance, gpointer /*type_class*/) {
  Instance::init_instance(instance).settings.publisher.address = kDefaultAddress;
}

}  // namespace

GType sink_type() {
  // The name must differ from nvcodec's GstCudaIpcSink. This one gives elements the same default
  // names.
  static const GType type =
      g_type_register_static_simple(GST_TYPE_BASE_SINK, "GstCudaipcSink", sizeof(GstBaseSinkClass),
                                    init_class, sizeof(Instance), init_instance, GTypeFlags{});
  return type;
}

}  // namespace cudaipc::gst
