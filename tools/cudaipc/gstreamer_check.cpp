#include "cudaipc/gstreamer_check.hpp"

#include <gst/gst.h>

#include <memory>

namespace cudaipc::command {
namespace {

template <typename Object>
using Owned = std::unique_ptr<Object, decltype([](Object* object) { gst_object_unref(object); })>;

// Loads the element's plugin, as making the element would, and gives that plugin.
auto load_plugin_of(const char* element) {
  const Owned<GstElementFactory> factory(gst_element_factory_find(element));
  const Owned<GstPluginFeature> loaded(
      factory ? gst_plugin_feature_load(GST_PLUGIN_FEATURE(factory.get())) : nullptr);
  return Owned<GstPlugin>(loaded ? gst_plugin_feature_get_plugin(loaded.get()) : nullptr);
}

}  // namespace

std::optional<GstreamerCheck> check_gstreamer() {
  gst_init(nullptr, nullptr);
  GstreamerCheck check;
  check.version = std::unique_ptr<char, decltype(&g_free)>(gst_version_string(), g_free).get();
  check.version.erase(0, check.version.find(' ') + 1);
  // In the order of `cudaupload ! cudaipcsink`: loading a plugin can change who owns a name.
  load_plugin_of("cudaupload");
  if (const auto owner = load_plugin_of("cudaipcsink")) {
    check.name_owner = gst_plugin_get_name(owner.get());
  }
  if (const auto ours = load_plugin_of("cudaipcsink2")) {
    check.plugin_file = gst_plugin_get_filename(ours.get());
  }
  return check;
}

}  // namespace cudaipc::command
