#include "elements.hpp"
#include "metas.hpp"

#define PACKAGE "gst-cudaipc"

static gboolean register_elements(GstPlugin* plugin) {
  using namespace cudaipc::kit;
  register_metas();
  return gst_element_register(plugin, "stampsrc", GST_RANK_NONE, stamp_src_get_type()) &&
         gst_element_register(plugin, "stampsink", GST_RANK_NONE, stamp_sink_get_type());
}

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, stamp,
                  "Makes and checks numbered frames, for tests", register_elements, "1", "LGPL",
                  PACKAGE, PACKAGE)
