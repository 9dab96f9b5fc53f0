#include "element.hpp"

namespace cudaipc::gst {
namespace {

GType subtype(GType parent, const char* name) {
  GTypeQuery sizes;
  g_type_query(parent, &sizes);
  return g_type_register_static_simple(parent, name, sizes.class_size, nullptr, sizes.instance_size,
                                       nullptr, GTypeFlags{});
}

// The last registration of a name wins, and a plugin registers again when it is loaded. So nvcodec,
// which has the plain names too, must be loaded before we register, and not at some later time.
void load_stock_first() {
  const Ref<GstPlugin> known(gst_registry_find_plugin(gst_registry_get(), "nvcodec"));
  if (known) Ref<GstPlugin>(gst_plugin_load(known.get())).reset();
}

gboolean init_plugin(GstPlugin* plugin) {
  load_stock_first();
  const auto add = [plugin](const char* name, GType type) {
    return gst_element_register(plugin, name, GST_RANK_NONE, type) != FALSE;
  };
  // The tracer traces nothing. Naming it in GST_TRACERS loads this plugin as GStreamer starts,
  // before an unmodified application asks for an element.
  const bool registered =
      add("cudaipcsink", sink_type()) && add("cudaipcsrc", source_type()) &&
      add("cudaipcsink2", subtype(sink_type(), "GstCudaipcSink2")) &&
      add("cudaipcsrc2", subtype(source_type(), "GstCudaipcSrc2")) &&
      gst_tracer_register(plugin, "cudaipc", subtype(GST_TYPE_TRACER, "GstCudaipcTracer")) != FALSE;
  return registered ? TRUE : FALSE;
}

}  // namespace
}  // namespace cudaipc::gst

#define PACKAGE "gst-cudaipc"

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, cudaipc,
                  "Shares CUDA video frames between processes", cudaipc::gst::init_plugin,
                  CUDAIPC_VERSION, "LGPL", PACKAGE, PACKAGE)
