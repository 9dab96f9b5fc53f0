#include "common/parsing.hpp"

namespace cudaipc::tools {
namespace {

// parsebin discards a child's errors until just after it has started that child. A demuxer that
// fails at once can beat it to that, and the pipeline would then wait for ever. So the errors of a
// child that has started go around parsebin, and all else goes through it as usual.
void pass_on_errors(GstBin* parser, GstElement* child, gpointer /*unused*/) {
  const GstBusSyncHandler route = [](GstBus*, GstMessage* message, gpointer bin) {
    GstState state = GST_STATE_NULL;
    if (message->type == GST_MESSAGE_ERROR && GST_IS_ELEMENT(message->src)) {
      gst_element_get_state(GST_ELEMENT(message->src), &state, nullptr, 0);
    }
    if (state >= GST_STATE_PAUSED) {
      gst_element_post_message(GST_ELEMENT(bin), message);
    } else {
      gst_bus_post(GST_BIN(bin)->child_bus, message);
    }
    return GST_BUS_DROP;
  };
  const Owned<GstBus> bus(gst_bus_new());
  gst_bus_set_sync_handler(bus.get(), route, parser, nullptr);
  gst_element_set_bus(child, bus.get());
}

}  // namespace

GstElement* add_parser(Pipeline& pipeline, const std::string& path) {
  GstElement* source = pipeline.add("filesrc");
  set(source, "location", path);
  GstElement* parser = pipeline.add("parsebin");
  Pipeline::link({source, parser});
  g_signal_connect(parser, "element-added", G_CALLBACK(pass_on_errors), nullptr);
  return parser;
}

Owned<GstCaps> caps_of(GstPad* pad) {
  Owned<GstCaps> caps(gst_pad_get_current_caps(pad));
  if (!caps) caps.reset(gst_pad_query_caps(pad, nullptr));
  return caps;
}

std::string media_type(GstPad* pad) {
  const Owned<GstCaps> caps = caps_of(pad);
  if (gst_caps_get_size(caps.get()) == 0) return "";
  return gst_structure_get_name(gst_caps_get_structure(caps.get(), 0));
}

bool is_video(const std::string& type) {
  return type.starts_with("video/") || type.starts_with("image/");
}

}  // namespace cudaipc::tools
