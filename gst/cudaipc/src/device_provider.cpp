// Offers the streams in the folders of CUDAIPC_FOLDERS, or else in /tmp, as GstDevices.
#include <condition_variable>
#include <map>
#include <thread>

#include "base/time_limits.hpp"
#include "cudaipc/element.hpp"
#include "cudaipc/meta/peer_text.hpp"
#include "session/consumer/discovery.hpp"

#define GST_CAT_DEFAULT source_category

namespace cudaipc::gst {
namespace {

// GObject allocates it, and it never changes once it has been made.
struct StreamDevice {
  GstDevice parent;
  gchar* address;
};

StreamDevice& stream_of(gpointer device) {
  return *static_cast<StreamDevice*>(device);
}

GstElement* create_source(GstDevice* device, const gchar* name) {
  GstElement* source = gst_element_factory_make("cudaipcsrc2", name);
  if (source != nullptr) g_object_set(source, "address", stream_of(device).address, nullptr);
  return source;
}

void init_device_class(gpointer type_class, gpointer /*data*/) {
  GST_DEVICE_CLASS(type_class)->create_element = create_source;
  G_OBJECT_CLASS(type_class)->finalize = [](GObject* device) {
    g_free(stream_of(device).address);
    G_OBJECT_CLASS(g_type_class_peek(GST_TYPE_DEVICE))->finalize(device);
  };
}

GType device_type() {
  static const GType type =
      g_type_register_static_simple(GST_TYPE_DEVICE, "GstCudaipcDevice", sizeof(GstDeviceClass),
                                    init_device_class, sizeof(StreamDevice), nullptr, GTypeFlags{});
  return type;
}

// A frozen producer may come back, but there is nothing to connect to behind the others.
bool is_device(const FoundStream& stream) {
  return stream.report || stream.state == StreamState::Frozen;
}

// What a source would offer for the stream.
Ref<GstCaps> device_caps(const FoundStream& stream) {
  const std::string text = stream.report ? stream.report->caps : "";
  Ref<GstCaps> own = text.empty() ? nullptr : parse_caps(text);
  if (!own || gst_caps_is_fixed(own.get()) == FALSE) return supported_caps(true);
  if (!text.starts_with("video/")) return own;
  const bool is_on_gpu = stream.report->transport != Transport::Host;
  Ref<GstCaps> caps = with_memory(own.get(), is_on_gpu);
  gst_caps_append(caps.get(), with_memory(own.get(), !is_on_gpu).release());
  return caps;
}

// The reference is a floating one.
GstDevice* make_device(const FoundStream& stream) {
  const std::string name = printable(stream.address);
  const Ref<GstCaps> caps = device_caps(stream);
  const bool is_video =
      g_str_has_prefix(gst_structure_get_name(gst_caps_get_structure(caps.get(), 0)), "video/");
  const Ref<GstStructure> properties(gst_structure_new(
      "cudaipc-properties", "device.api", G_TYPE_STRING, "cudaipc", "cudaipc.address",
      G_TYPE_STRING, name.c_str(), "cudaipc.state", G_TYPE_STRING, name_of(stream.state), nullptr));
  gpointer device = g_object_new(device_type(), "display-name", name.c_str(), "device-class",
                                 is_video ? "Source/Video" : "Source/Data", "caps", caps.get(),
                                 "properties", properties.get(), nullptr);
  stream_of(device).address = g_strdup(stream.address.c_str());
  return GST_DEVICE(device);
}

// Follows the streams on a thread of its own, and tells its provider of each change. The provider
// owns it from its start to its stop.
class StreamMonitor {
 public:
  explicit StreamMonitor(GstDeviceProvider* provider) : provider_(provider) {
    // Whoever starts a provider expects the present devices to be listed on return.
    update();
    thread_ = std::jthread([this](const std::stop_token& stop) { follow(stop); });
  }

 private:
  void follow(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!never.wait_for(lock, stop, time_limits::kDiscoveryInterval,
                           [&] { return stop.stop_requested(); })) {
      update();
    }
  }

  void update() noexcept {
    try {
      for (const FoundStream& stream : discovery_.changes()) announce(stream);
    } catch (const std::exception& error) {
      GST_WARNING_OBJECT(provider_, "Could not look for streams: %s", error.what());
    }
  }

  void announce(const FoundStream& stream) {
    const auto old = devices_.extract(stream.address);
    if (!is_device(stream)) {
      if (old) gst_device_provider_device_remove(provider_, old.mapped().get());
      return;
    }
    GstDevice* device = GST_DEVICE(gst_object_ref_sink(make_device(stream)));
    devices_[stream.address].reset(device);
    if (old) {
      gst_device_provider_device_changed(provider_, device, old.mapped().get());
    } else {
      gst_device_provider_device_add(provider_, device);
    }
  }

  GstDeviceProvider* provider_;
  Discovery discovery_{{}, time_limits::kDiscoveryAnswer};
  std::map<std::string, Ref<GstDevice>> devices_;
  std::jthread thread_;  // Last, so that it ends before the rest goes.
};

// GObject allocates it. GstDeviceProvider makes its starts and stops take turns.
struct Provider {
  GstDeviceProvider parent;
  StreamMonitor* monitor;
};

StreamMonitor*& monitor_of(gpointer provider) {
  return static_cast<Provider*>(provider)->monitor;
}

GList* probe(GstDeviceProvider* provider) {
  GList* devices = nullptr;
  try {
    Discovery discovery({}, time_limits::kDiscoveryAnswer);
    discovery.scan();
    for (const FoundStream& stream : discovery.gather(kForever)) {
      if (is_device(stream)) devices = g_list_prepend(devices, make_device(stream));
    }
  } catch (const std::exception& error) {
    GST_WARNING_OBJECT(provider, "Could not look for streams: %s", error.what());
  }
  return g_list_reverse(devices);
}

gboolean start(GstDeviceProvider* provider) {
  try {
    monitor_of(provider) = new StreamMonitor(provider);
    return TRUE;
  } catch (const std::exception& error) {
    GST_WARNING_OBJECT(provider, "Could not follow streams: %s", error.what());
    return FALSE;
  }
}

void init_provider_class(gpointer type_class, gpointer /*data*/) {
  auto* provider = GST_DEVICE_PROVIDER_CLASS(type_class);
  provider->probe = probe;
  provider->start = start;
  provider->stop = [](GstDeviceProvider* self) { delete std::exchange(monitor_of(self), nullptr); };
  gst_device_provider_class_set_static_metadata(
      provider, "CUDA IPC streams (gst-cudaipc)", "Source/Video/Data",
      "Lists the streams that other processes share", "The gst-cudaipc authors");
}

}  // namespace

GType device_provider_type() {
  static const GType type = g_type_register_static_simple(
      GST_TYPE_DEVICE_PROVIDER, "GstCudaipcDeviceProvider", sizeof(GstDeviceProviderClass),
      init_provider_class, sizeof(Provider), nullptr, GTypeFlags{});
  return type;
}

}  // namespace cudaipc::gst
