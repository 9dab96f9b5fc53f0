#include "cudaipc/common/report.hpp"
#include "cudaipc/element.hpp"
#include "cudaipc/overlay/overlay_stream.hpp"

namespace cudaipc::gst {
namespace {

using Overlay = ElementState<OverlaySettings, OverlayStream>;

// The GObject side of the element. It needs neither a clock nor a CUDA context of its own.
struct Instance {
  GstBaseTransform parent;
  Overlay* state;
};

GstBaseTransformClass* parent_class = nullptr;

Overlay& overlay_of(gpointer instance) {
  return *static_cast<Instance*>(instance)->state;
}

template <typename Result, typename Body>
Result on_stream(gpointer element, Result on_error, const Body& body) noexcept {
  const auto stream = overlay_of(element).running();
  return stream ? or_post_error(element, on_error, [&] { return body(*stream); }) : on_error;
}

enum Property : uint8_t { kResults = 1, kMaxWaitMs, kHoldMs, kDraw, kIpcStats };

void install_properties(GObjectClass* object) {
  const OverlaySettings defaults;
  const auto install = [object](Property id, GParamSpec* spec) {
    g_object_class_install_property(object, id, spec);
  };
  install(kResults, g_param_spec_string("results", "Results",
                                        "The address of the results (empty = only draw the boxes "
                                        "that frames have already)",
                                        "", kSettingFlags));
  install(kMaxWaitMs, g_param_spec_uint("max-wait-ms", "Maximum wait",
                                        "How long after it was due a frame waits for its results",
                                        0, G_MAXINT, defaults.max_wait_ms, kSettingFlags));
  install(kHoldMs, g_param_spec_uint("hold-ms", "Hold",
                                     "A frame with no results gets those of an earlier one that is "
                                     "at most this much older (0 = never)",
                                     0, G_MAXINT, defaults.hold_ms, kSettingFlags));
  install(kDraw, g_param_spec_boolean("draw", "Draw", "Draw boxes, as well as attach them", TRUE,
                                      kSettingFlags));
  install(kIpcStats, g_param_spec_boxed("ipc-stats", "IPC statistics",
                                        "Counts of the frames with and without results",
                                        GST_TYPE_STRUCTURE, kReadOnlyFlags));
}

void set_property(GObject* object, guint id, const GValue* value, GParamSpec* spec) {
  Overlay& overlay = overlay_of(object);
  const std::lock_guard lock(overlay.mutex);
  OverlaySettings& settings = overlay.settings;
  // clang-format off
  switch (id) {
    case kResults: settings.results = string_in(value, ""); break;
    case kMaxWaitMs: settings.max_wait_ms = g_value_get_uint(value); break;
    case kHoldMs: settings.hold_ms = g_value_get_uint(value); break;
    case kDraw: settings.draw = g_value_get_boolean(value) != FALSE; break;
    default: G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
  }
  // clang-format on
}

void get_property(GObject* object, guint id, GValue* value, GParamSpec* spec) {
  Overlay& overlay = overlay_of(object);
  or_post_error(object, false, [&] {
    const OverlaySettings settings = overlay.current_settings();
    // clang-format off
    switch (id) {
      case kResults: g_value_set_string(value, settings.results.c_str()); break;
      case kMaxWaitMs: g_value_set_uint(value, settings.max_wait_ms); break;
      case kHoldMs: g_value_set_uint(value, settings.hold_ms); break;
      case kDraw: g_value_set_boolean(value, settings.draw ? TRUE : FALSE); break;
      case kIpcStats: g_value_take_boxed(value, overlay.current_stats()); break;
      default: G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
    }
    // clang-format on
    return true;
  });
}

gboolean start(GstBaseTransform* element) {
  Overlay& overlay = overlay_of(element);
  return or_post_error(element, FALSE, [&] {
    overlay.log->read_thresholds();
    overlay.begin(std::make_shared<OverlayStream>(element, overlay.current_settings()));
    return TRUE;
  });
}

gboolean stop(GstBaseTransform* element) {
  return or_post_error(element, FALSE, [&] {
    overlay_of(element).end();
    return TRUE;
  });
}

void interrupt(gpointer element, bool interrupted) {
  on_stream(element, false, [interrupted](OverlayStream& stream) {
    stream.interrupt(interrupted);
    return true;
  });
}

// Deactivating the pads waits for the streaming thread, which may be waiting for a result.
GstStateChangeReturn change_state(GstElement* element, GstStateChange change) {
  if (change == GST_STATE_CHANGE_PAUSED_TO_READY) interrupt(element, true);
  return GST_ELEMENT_CLASS(parent_class)->change_state(element, change);
}

gboolean on_event(GstBaseTransform* element, GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_START) interrupt(element, true);
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP) interrupt(element, false);
  return parent_class->sink_event(element, event);
}

gboolean on_query(GstBaseTransform* element, GstPadDirection direction, GstQuery* query) {
  if (parent_class->query(element, direction, query) == FALSE) return FALSE;
  const auto stream = overlay_of(element).running();
  if (stream && direction == GST_PAD_SRC && GST_QUERY_TYPE(query) == GST_QUERY_LATENCY) {
    gboolean is_live = FALSE;
    GstClockTime least = 0;
    GstClockTime most = 0;
    gst_query_parse_latency(query, &is_live, &least, &most);
    gst_query_set_latency(query, is_live, least + stream->latency(),
                          GST_CLOCK_TIME_IS_VALID(most) ? most + stream->latency() : most);
  }
  return TRUE;
}

gboolean set_caps(GstBaseTransform* element, GstCaps* caps, GstCaps* /*the_same*/) {
  return on_stream(element, FALSE, [caps](OverlayStream& stream) {
    stream.set_caps(caps);
    return TRUE;
  });
}

GstFlowReturn transform_in_place(GstBaseTransform* element, GstBuffer* buffer) {
  return on_stream(element, GST_FLOW_ERROR,
                   [buffer](OverlayStream& stream) { return stream.process(buffer); });
}

void finalize(GObject* object) {
  const std::shared_ptr<LogBridge> log = overlay_of(object).log;  // The clean-up may log.
  delete &overlay_of(object);
  wait_for_cleanup();
  G_OBJECT_CLASS(parent_class)->finalize(object);
}

void init_class(gpointer type_class, gpointer /*data*/) {
  parent_class = static_cast<GstBaseTransformClass*>(g_type_class_peek_parent(type_class));
  auto* object = static_cast<GObjectClass*>(type_class);
  object->set_property = set_property;
  object->get_property = get_property;
  object->finalize = finalize;
  install_properties(object);

  auto* element = static_cast<GstElementClass*>(type_class);
  gst_element_class_set_static_metadata(
      element, "Results overlay (gst-cudaipc)", "Filter/Editor/Video",
      "Joins another process's results to their frames, and draws boxes and labels",
      "The gst-cudaipc authors");
  const Ref<GstCaps> caps = raw_video_caps(true);
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps.get()));
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps.get()));
  element->change_state = change_state;

  auto* transform = static_cast<GstBaseTransformClass*>(type_class);
  transform->start = start;
  transform->stop = stop;
  transform->set_caps = set_caps;
  transform->sink_event = on_event;
  transform->query = on_query;
  transform->transform_ip = transform_in_place;
}

void init_instance(GTypeInstance* instance, gpointer /*type_class*/) {
  reinterpret_cast<Instance*>(instance)->state = new Overlay;
  gst_base_transform_set_in_place(GST_BASE_TRANSFORM(instance), TRUE);
}

}  // namespace

GType overlay_type() {
  static const GType type = g_type_register_static_simple(
      GST_TYPE_BASE_TRANSFORM, "GstCudaipcOverlay", sizeof(GstBaseTransformClass), init_class,
      sizeof(Instance), init_instance, GTypeFlags{});
  return type;
}

}  // namespace cudaipc::gst
