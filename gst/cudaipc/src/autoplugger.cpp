#include "cudaipc/src/autoplugger.hpp"

#include <gst/cuda/gstcuda.h>

#include <string_view>

#include "cudaipc/common/refs.hpp"

namespace cudaipc::gst {
namespace {

// The nearest bin around `element` whose type's name starts with `prefix`. That finds both
// generations of an autoplugger, neither of which has a header.
Ref<GstObject> bin_around(GstElement* element, std::string_view prefix) {
  Ref<GstObject> bin(gst_element_get_parent(element));
  while (bin && !std::string_view(G_OBJECT_TYPE_NAME(bin.get())).starts_with(prefix)) {
    bin.reset(gst_object_get_parent(bin.get()));
  }
  return bin;
}

// What the element in one of playbin's properties takes. Null if the property is not set.
Ref<GstCaps> input_caps(GstObject* playbin, const char* property) {
  GstElement* found = nullptr;
  g_object_get(playbin, property, &found, nullptr);
  const Ref<GstElement> element(found);
  const Ref<GstPad> pad(element ? gst_element_get_static_pad(found, "sink") : nullptr);
  return Ref<GstCaps>(pad ? gst_pad_query_caps(pad.get(), nullptr) : nullptr);
}

bool takes(const GstCaps* caps, bool cuda) {
  const Ref<GstCaps> video(gst_caps_from_string(
      cuda ? "video/x-raw(" GST_CAPS_FEATURE_MEMORY_CUDA_MEMORY ")" : "video/x-raw"));
  return gst_caps_can_intersect(caps, video.get()) != FALSE;
}

// An element that merely passes any memory through does not name CUDA's.
bool names_cuda(const GstCaps* caps) {
  for (guint index = 0; index < gst_caps_get_size(caps); ++index) {
    const GstCapsFeatures* features = gst_caps_get_features(caps, index);
    if (gst_caps_features_is_any(features) == FALSE &&
        gst_caps_features_contains(features, GST_CAPS_FEATURE_MEMORY_CUDA_MEMORY) != FALSE) {
      return true;
    }
  }
  return false;
}

std::optional<bool> needs_cuda(const GstCaps* caps) {
  const bool cuda = takes(caps, true);
  return cuda != takes(caps, false) ? std::optional(cuda) : std::nullopt;
}

std::optional<bool> playbin_needs_cuda(GstObject* playbin) {
  if (const Ref<GstCaps> filter = input_caps(playbin, "video-filter")) {
    // A filter such as cudadownload stands between the frames and whatever the sink takes.
    const auto needs = needs_cuda(filter.get());
    if (needs || names_cuda(filter.get())) return needs;
  }
  const Ref<GstCaps> sink = input_caps(playbin, "video-sink");
  // Any sink that playbin picks by itself takes system memory.
  return sink ? needs_cuda(sink.get()) : false;
}

}  // namespace

std::optional<bool> autoplugger_needs_cuda(GstElement* source) {
  if (const auto playbin = bin_around(source, "GstPlayBin")) {
    return playbin_needs_cuda(playbin.get());
  }
  GstCaps* found = nullptr;
  if (const auto decodebin = bin_around(source, "GstURIDecodeBin")) {
    g_object_get(decodebin.get(), "caps", &found, nullptr);
  }
  const Ref<GstCaps> wanted(found);
  return wanted ? needs_cuda(wanted.get()) : std::nullopt;
}

}  // namespace cudaipc::gst
