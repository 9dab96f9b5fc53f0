#include "common/decoder_choice.hpp"

#include "common/pipeline.hpp"

namespace cudaipc::tools {
namespace {

// Such as vp9alphadecodebin. It outranks the plain decoders and claims to give any caps, and a
// stream's caps do not rule it out before the parser has seen a frame.
bool is_only_for_alpha(GstElementFactory* factory, const GstCaps* caps) {
  const char* type = gst_structure_get_name(gst_caps_get_structure(caps, 0));
  const Owned<GstCaps> plain(
      gst_caps_new_simple(type, "codec-alpha", G_TYPE_BOOLEAN, FALSE, nullptr));
  return gst_element_factory_can_sink_any_caps(factory, plain.get()) == FALSE;
}

}  // namespace

bool can_give(const char* element, const std::string& caps) {
  const Owned<GstElementFactory> factory(gst_element_factory_find(element));
  const Owned<GstCaps> wanted(gst_caps_from_string(caps.c_str()));
  const Owned<GstCaps> any(gst_caps_new_any());
  return factory && !gst_element_factory_can_src_all_caps(factory.get(), any.get()) &&
         gst_element_factory_can_src_any_caps(factory.get(), wanted.get());
}

std::string choose_decoder(const GstCaps* caps, bool with_alpha) {
  GList* decoders = g_list_sort(
      gst_element_factory_list_get_elements(GST_ELEMENT_FACTORY_TYPE_DECODER, GST_RANK_MARGINAL),
      gst_plugin_feature_rank_compare_func);
  std::string best;
  for (const GList* node = decoders; node != nullptr; node = node->next) {
    GstElementFactory* factory = GST_ELEMENT_FACTORY(node->data);
    const char* name = GST_OBJECT_NAME(factory);
    if (!gst_element_factory_can_sink_any_caps(factory, caps)) continue;
    const bool for_alpha = is_only_for_alpha(factory, caps);
    if (for_alpha && !with_alpha) continue;
    if (for_alpha || can_give(name, kCudaCaps)) {
      best = name;
      break;
    }
    if (best.empty() && can_give(name, "video/x-raw")) best = name;
  }
  gst_plugin_feature_list_free(decoders);
  return best;
}

std::string decoder_remedy(const std::string& type) {
  if (type == "video/x-av1") {
    return "Install the dav1d plugin of gst-plugins-rs, or the aom plugin of gst-plugins-bad.";
  }
  if (type == "video/x-theora") return "Install the theora plugin of gst-plugins-base.";
  if (type == "video/x-vp8" || type == "video/x-vp9" || type == "image/jpeg" ||
      type == "image/png") {
    return "Install gst-plugins-good.";
  }
  if (!has_element("avdec_mpeg4")) return "Install gst-libav.";
  return "Install a plugin that decodes it, or convert the video to another codec.";
}

}  // namespace cudaipc::tools
