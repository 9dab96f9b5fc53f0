#include "common/colour.hpp"

#include <utility>

#include "common/pipeline.hpp"
#include "common/sequence_header.hpp"

namespace cudaipc::tools {
namespace {

constexpr int kTallestStandardDefinition = 576;

void add_probe(GstElement* element, int types, GstPadProbeCallback callback, gpointer data) {
  const Owned<GstPad> input(gst_element_get_static_pad(element, "sink"));
  gst_pad_add_probe(input.get(), static_cast<GstPadProbeType>(types), callback, data, nullptr);
}

// Null unless the probe is for a caps event.
GstCaps* new_caps(GstPadProbeInfo* probe) {
  GstCaps* caps = nullptr;
  if (GST_IS_EVENT(probe->data) && GST_EVENT_TYPE(probe->data) == GST_EVENT_CAPS) {
    gst_event_parse_caps(GST_EVENT(probe->data), &caps);
  }
  return caps;
}

// Unlike GstVideoInfo, it puts no default in the place of a colorimetry that lacks its matrix.
GstVideoColorimetry colorimetry_of(const GstCaps* caps, GstVideoColorimetry otherwise) {
  const char* text = gst_structure_get_string(gst_caps_get_structure(caps, 0), "colorimetry");
  GstVideoColorimetry stated{};
  return text != nullptr && gst_video_colorimetry_from_string(&stated, text) ? stated : otherwise;
}

GstVideoColorimetry overlaid(GstVideoColorimetry below, const GstVideoColorimetry& above) {
  if (above.range != GST_VIDEO_COLOR_RANGE_UNKNOWN) below.range = above.range;
  if (above.matrix > GST_VIDEO_COLOR_MATRIX_RGB) below.matrix = above.matrix;
  return below;
}

}  // namespace

void ColourMender::watch(GstElement* decoder) {
  add_probe(decoder, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM | GST_PAD_PROBE_TYPE_BUFFER, on_coded,
            this);
}

void ColourMender::mend(GstElement* converter) {
  add_probe(converter, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, on_decoded, this);
}

GstPadProbeReturn ColourMender::on_coded(GstPad* pad, GstPadProbeInfo* probe, gpointer self) {
  auto& mender = *static_cast<ColourMender*>(self);
  const std::scoped_lock lock(mender.mutex_);
  // A decoder may give its own caps as soon as it has these.
  if (const GstCaps* caps = new_caps(probe)) {
    mender.learn(caps, nullptr);
    mender.has_new_caps_ = true;
  } else if (GST_IS_BUFFER(probe->data) && std::exchange(mender.has_new_caps_, false)) {
    const Owned<GstCaps> current(gst_pad_get_current_caps(pad));
    if (current) mender.learn(current.get(), GST_BUFFER(probe->data));
  }
  return GST_PAD_PROBE_OK;
}

void ColourMender::learn(const GstCaps* caps, GstBuffer* first_buffer) {
  const GstStructure* fields = gst_caps_get_structure(caps, 0);
  if (gst_structure_has_name(fields, "image/jpeg")) {
    // JFIF has no other, although NVDEC's decoder does not say so.
    coded_.range = GST_VIDEO_COLOR_RANGE_0_255;
    coded_.matrix = GST_VIDEO_COLOR_MATRIX_BT601;
  } else if (const auto in_header = coded_colorimetry(caps, first_buffer)) {
    coded_ = overlaid(*in_header, colorimetry_of(caps, {}));
  }
}

GstPadProbeReturn ColourMender::on_decoded(GstPad* /*pad*/, GstPadProbeInfo* probe, gpointer self) {
  auto& mender = *static_cast<ColourMender*>(self);
  const GstCaps* caps = new_caps(probe);
  GstVideoInfo info;
  if (caps == nullptr || !gst_video_info_from_caps(&info, caps) || GST_VIDEO_INFO_IS_RGB(&info)) {
    return GST_PAD_PROBE_OK;
  }
  const GstVideoColorimetry given = colorimetry_of(caps, info.colorimetry);
  const std::scoped_lock lock(mender.mutex_);
  GstVideoColorimetry right = overlaid(given, mender.coded_);
  if (right.matrix == GST_VIDEO_COLOR_MATRIX_UNKNOWN) {
    right.matrix = info.height > kTallestStandardDefinition ? GST_VIDEO_COLOR_MATRIX_BT709
                                                            : GST_VIDEO_COLOR_MATRIX_BT601;
  }
  if (gst_video_colorimetry_is_equal(&right, &given)) return GST_PAD_PROBE_OK;

  const Owned<char> text(gst_video_colorimetry_to_string(&right));
  const Owned<GstCaps> mended(gst_caps_copy(caps));
  gst_caps_set_simple(mended.get(), "colorimetry", G_TYPE_STRING, text.get(), nullptr);
  gst_event_unref(GST_EVENT(std::exchange(probe->data, gst_event_new_caps(mended.get()))));
  return GST_PAD_PROBE_OK;
}

}  // namespace cudaipc::tools
