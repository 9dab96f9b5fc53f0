#pragma once

#include <gst/gst.h>

#include <memory>
#include <mutex>

#include "base/work_queue.hpp"
#include "cudaipc/common/formats.hpp"
#include "cudaipc/common/logging.hpp"
#include "cudaipc/memory/device.hpp"
#include "transport/address.hpp"

// What the elements have in common.
namespace cudaipc::gst {

GType device_provider_type();
GType sink_type();
GType source_type();
GType overlay_type();

// The C++ side of an element: its settings, and the stream that exists only while it runs. The
// element owns it, and any thread may call it.
template <typename Settings, typename Stream>
struct ElementState {
  std::shared_ptr<LogBridge> log = LogBridge::shared();
  std::mutex mutex;  // Guards the next three members. No other code is called while it is held.
  Settings settings;
  std::shared_ptr<Stream> stream;
  Ref<GstStructure> last_stats = Stream::stats_before_start();
  SharedContext contexts;

  Settings current_settings() {
    const std::lock_guard lock(mutex);
    return settings;
  }

  std::shared_ptr<Stream> running() {
    const std::lock_guard lock(mutex);
    return stream;
  }

  GstStructure* current_stats() {
    if (const auto now = running()) return now->stats().release();
    const std::lock_guard lock(mutex);
    return gst_structure_copy(last_stats.get());
  }

  void begin(std::shared_ptr<Stream> started) {
    const std::lock_guard lock(mutex);
    stream = std::move(started);
  }

  void end() {
    contexts.forget();
    const auto ended = running();
    if (!ended) return;
    ended->stop();
    Ref<GstStructure> stats = ended->stats();
    const std::lock_guard lock(mutex);
    last_stats.swap(stats);
    stream.reset();
  }
};

// The GObject side of an element: its base class's instance, and a pointer to the C++ side. GObject
// allocates it, and finalizes it on whichever thread drops the last reference.
template <typename Base, typename BaseClass, typename State>
struct ElementInstance {
  Base parent;
  State* state;

  static inline BaseClass* parent_class = nullptr;

  static State& state_of(gpointer instance) {
    return *static_cast<ElementInstance*>(instance)->state;
  }

  static void init_class(gpointer type_class) {
    parent_class = static_cast<BaseClass*>(g_type_class_peek_parent(type_class));
    G_OBJECT_CLASS(type_class)->finalize = finalize;
    auto* element = GST_ELEMENT_CLASS(type_class);
    element->set_context = set_context;
    element->provide_clock = [](GstElement*) { return gst_system_clock_obtain(); };
  }

  static State& init_instance(gpointer instance) {
    GST_OBJECT_FLAG_SET(instance, GST_ELEMENT_FLAG_PROVIDE_CLOCK | GST_ELEMENT_FLAG_REQUIRE_CLOCK);
    return *(static_cast<ElementInstance*>(instance)->state = new State);
  }

 private:
  static void set_context(GstElement* element, GstContext* context) {
    State& own = state_of(element);
    own.contexts.offer(context, own.current_settings().device_id);
    GST_ELEMENT_CLASS(parent_class)->set_context(element, context);
  }

  static void finalize(GObject* object) {
    const std::shared_ptr<LogBridge> log = state_of(object).log;  // The clean-up may log.
    delete &state_of(object);
    wait_for_cleanup();
    G_OBJECT_CLASS(parent_class)->finalize(object);
  }
};

// A property that takes effect when the element next starts.
inline constexpr auto kSettingFlags = static_cast<GParamFlags>(
    G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | int{GST_PARAM_MUTABLE_READY});
inline constexpr auto kReadOnlyFlags =
    static_cast<GParamFlags>(G_PARAM_READABLE | G_PARAM_STATIC_STRINGS);

inline GParamSpec* address_property() {
  return g_param_spec_string("address", "Address",
                             "The socket's path, or @name for an abstract socket", kDefaultAddress,
                             kSettingFlags);
}

inline const char* string_in(const GValue* value, const char* if_null) {
  const char* text = g_value_get_string(value);
  return text != nullptr ? text : if_null;
}

inline GParamSpec* device_property() {
  return g_param_spec_int("cuda-device-id", "CUDA device", "The GPU to use (-1 = automatic)", -1,
                          G_MAXINT, -1, kSettingFlags);
}

inline GParamSpec* stats_property() {
  return g_param_spec_boxed("ipc-stats", "IPC statistics",
                            "The transport, and counts of frames, copies and memory",
                            GST_TYPE_STRUCTURE, kReadOnlyFlags);
}

inline void describe_element(GstElementClass* element, GstPadDirection direction) {
  const bool is_sink = direction == GST_PAD_SINK;
  gst_element_class_set_static_metadata(
      element, is_sink ? "CUDA IPC sink (gst-cudaipc)" : "CUDA IPC source (gst-cudaipc)",
      is_sink ? "Sink/Video" : "Source/Video",
      is_sink ? "Shares video frames with other processes, without copying them"
              : "Receives video frames from a cudaipcsink in another process",
      "The gst-cudaipc authors");
  gst_element_class_add_pad_template(
      element, gst_pad_template_new(is_sink ? "sink" : "src", direction, GST_PAD_ALWAYS,
                                    supported_caps(true).get()));
}

inline GstCaps* filtered(Ref<GstCaps> caps, GstCaps* filter) {
  if (filter == nullptr) return caps.release();
  return gst_caps_intersect_full(filter, caps.get(), GST_CAPS_INTERSECT_FIRST);
}

}  // namespace cudaipc::gst
