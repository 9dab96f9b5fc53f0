#pragma once

#include <optional>
#include <string>

namespace cudaipc::command {

// What GStreamer makes of our plugin. It is a plain value.
struct GstreamerCheck {
  std::string version;
  std::string plugin_file;  // Empty if GStreamer cannot load it.
  std::string name_owner;   // The plugin that `cudaipcsink` comes from, or "".
};

// Nothing in a build without the plugin.
std::optional<GstreamerCheck> check_gstreamer();

}  // namespace cudaipc::command
