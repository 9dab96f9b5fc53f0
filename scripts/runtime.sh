# shellcheck shell=bash disable=SC2154  # ./run and setup.sh set root and build.
# The variables that make a build usable, in a checkout and in a bundle alike.

# prepend VARIABLE FOLDER
prepend() {
  export "$1=$2${!1:+:${!1}}"
}

use_build() {
  export CUDAIPC_BUILD=$build
  prepend PATH "$build/tools/cudaipc"
  prepend LD_LIBRARY_PATH "$build/lib"
  prepend GST_PLUGIN_PATH "$build/gst/cudaipc"
  # GStreamer ignores the plain variable when the versioned one is set.
  [[ -z ${GST_PLUGIN_PATH_1_0+set} ]] || prepend GST_PLUGIN_PATH_1_0 "$build/gst/cudaipc"
  prepend PYTHONPATH "$build/python"
  prepend PKG_CONFIG_PATH "$build/meson-uninstalled"
  export GST_REGISTRY=$build/registry.bin
  unset GST_REGISTRY_1_0
  # The tracer loads our plugin early enough to take the plain element names from nvcodec.
  [[ ";${GST_TRACERS:-};" == *";cudaipc;"* ]] || export GST_TRACERS=${GST_TRACERS:+$GST_TRACERS;}cudaipc
}
