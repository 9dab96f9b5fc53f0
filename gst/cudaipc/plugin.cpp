#include <string_view>

#include "cudaipc/common/logging.hpp"
#include "cudaipc/element.hpp"

namespace cudaipc::gst {
namespace {

GType subtype(GType parent, const char* name, GInstanceInitFunc init = nullptr) {
  GTypeQuery sizes;
  g_type_query(parent, &sizes);
  return g_type_register_static_simple(parent, name, sizes.class_size, nullptr, sizes.instance_size,
                                       init, GTypeFlags{});
}

bool add_element(GstPlugin* plugin, const char* name, GType type) {
  return gst_element_register(plugin, name, GST_RANK_NONE, type) != FALSE;
}

Ref<GstPlugin> find_plugin(const char* name) {
  return Ref<GstPlugin>(gst_registry_find_plugin(gst_registry_get(), name));
}

bool add_plain_names(GstPlugin* plugin) {
  return add_element(plugin, "cudaipcsink", sink_type()) &&
         add_element(plugin, "cudaipcsrc", source_type());
}

// "Stock" is GStreamer's own pair of elements, in its nvcodec plugin.
//
// The last registration of a name wins, and a plugin registers again when it is loaded. So nvcodec,
// which has the plain names too, must be loaded before we register, and not at some later time.
void load_stock() {
  if (const auto stock = find_plugin("nvcodec"))
    Ref<GstPlugin>(gst_plugin_load(stock.get())).reset();
}

void register_again_after_stock(GstRegistry* /*registry*/, GstPluginFeature* feature,
                                gpointer /*data*/) {
  const std::string_view name = GST_OBJECT_NAME(feature);
  if ((name != "cudaipcsink" && name != "cudaipcsrc") ||
      g_strcmp0(gst_plugin_feature_get_plugin_name(feature), "nvcodec") != 0) {
    return;
  }
  if (const auto plugin = find_plugin("cudaipc")) add_plain_names(plugin.get());
}

// Before 1.28, loading one plugin from within another's init deadlocks. There we wait for nvcodec
// to be loaded, and register after it.
void ensure_registration_after_stock() {
  guint major = 0;
  guint minor = 0;
  guint unused = 0;
  gst_version(&major, &minor, &unused, &unused);
  if (major > 1 || minor >= 28) {
    load_stock();
  } else if (find_plugin("nvcodec")) {
    g_signal_connect(gst_registry_get(), "feature-added", G_CALLBACK(register_again_after_stock),
                     nullptr);
  }
}

// The tracer traces nothing. Naming it in GST_TRACERS loads this plugin as GStreamer starts, before
// an unmodified application asks for an element. If the registry was built within this process,
// the plugin was loaded too early for that, and has to take the names once more.
void init_tracer(GTypeInstance* /*tracer*/, gpointer /*type_class*/) {
  load_stock();
  if (const auto plugin = find_plugin("cudaipc")) add_plain_names(plugin.get());
}

gboolean init_plugin(GstPlugin* plugin) {
  register_debug_categories();
  ensure_registration_after_stock();
  const GType tracer = subtype(GST_TYPE_TRACER, "GstCudaipcTracer", init_tracer);
  const bool registered =
      add_plain_names(plugin) &&
      add_element(plugin, "cudaipcsink2", subtype(sink_type(), "GstCudaipcSink2")) &&
      add_element(plugin, "cudaipcsrc2", subtype(source_type(), "GstCudaipcSrc2")) &&
      gst_device_provider_register(plugin, "cudaipcdeviceprovider", GST_RANK_MARGINAL,
                                   device_provider_type()) != FALSE &&
      add_element(plugin, "cudaipcoverlay", overlay_type()) &&
      gst_tracer_register(plugin, "cudaipc", tracer) != FALSE;
  return registered ? TRUE : FALSE;
}

}  // namespace
}  // namespace cudaipc::gst

#define PACKAGE "gst-cudaipc"

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, cudaipc,
                  "Shares CUDA video frames between processes", cudaipc::gst::init_plugin,
                  CUDAIPC_VERSION, "LGPL", PACKAGE, PACKAGE)
