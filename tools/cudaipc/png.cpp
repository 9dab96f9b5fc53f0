#include "cudaipc/png.hpp"

#include <gst/video/video.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "common/pipeline.hpp"
#include "format/structure_text.hpp"

namespace cudaipc::command {
namespace {

using tools::Owned;
using tools::Pipeline;

// Takes from the peer's caps only what shapes the picture, and only where it makes sense.
GstVideoInfo describe(const VideoFormat& format) {
  constexpr int64_t kMostStretch = 8;
  GstVideoInfo info;
  const GstVideoFormat pixels =
      gst_video_format_from_string(std::string(format.pixels().name).c_str());
  if (pixels == GST_VIDEO_FORMAT_UNKNOWN ||
      !gst_video_info_set_format(&info, pixels, format.width(), format.height())) {
    throw std::runtime_error("This GStreamer cannot convert " + format.caps());
  }
  const auto field = [&](const char* key) {
    return structure_field(format.caps(), key).value_or("");
  };
  GstVideoColorimetry colorimetry{};
  if (GST_VIDEO_INFO_IS_YUV(&info) &&
      gst_video_colorimetry_from_string(&colorimetry, field("colorimetry").c_str())) {
    if (colorimetry.matrix > GST_VIDEO_COLOR_MATRIX_RGB &&
        colorimetry.matrix <= GST_VIDEO_COLOR_MATRIX_BT2020) {
      info.colorimetry.matrix = colorimetry.matrix;
    }
    if (colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255)
      info.colorimetry.range = colorimetry.range;
  }
  const GstVideoChromaSite site = gst_video_chroma_site_from_string(field("chroma-site").c_str());
  if (site != GST_VIDEO_CHROMA_SITE_UNKNOWN) info.chroma_site = site;

  std::istringstream ratio(field("pixel-aspect-ratio"));
  int wide = 0;
  int tall = 0;
  (ratio >> wide).ignore() >> tall;
  if (wide > 0 && tall > 0 && wide <= kMostStretch * tall && tall <= kMostStretch * wide) {
    info.par_n = wide;
    info.par_d = tall;
  }
  return info;
}

// GStreamer pads some formats differently from the library, so the rows are laid out again.
Owned<GstBuffer> to_buffer(const HostFrame& frame, const GstVideoInfo& info) {
  const Layout layout = frame.format.host_layout();
  Bytes pixels(info.size);
  for (unsigned plane = 0; plane < frame.format.pixels().plane_count; ++plane) {
    for (size_t row = 0; row < frame.format.rows(plane); ++row) {
      std::memcpy(&pixels.at(info.offset[plane] + (row * info.stride[plane])),
                  &frame.pixels.at(layout.offset.at(plane) + (row * layout.stride.at(plane))),
                  frame.format.row_bytes(plane));
    }
  }
  return Owned<GstBuffer>(gst_buffer_new_memdup(pixels.data(), pixels.size()));
}

bool encoder_refuses(const std::string& caps) {
  const Owned<GstElementFactory> encoder(gst_element_factory_find("pngenc"));
  const Owned<GstCaps> wanted(gst_caps_from_string(caps.c_str()));
  return encoder && !gst_element_factory_can_src_any_caps(encoder.get(), wanted.get());
}

// Adds the elements that make 8-bit RGBA with square pixels.
void add_conversion(Pipeline& pipeline, const GstVideoInfo& info, std::vector<GstElement*>& chain) {
  const auto convert_to = [&](const std::string& fields) {
    GstElement* convert = chain.emplace_back(pipeline.add("videoconvertscale"));
    tools::set(convert, "dither", "none");
    // Rounding the width changes the shape a little, which would otherwise be made up in black.
    tools::set(convert, "add-borders", "false");
    chain.push_back(pipeline.add_filter("video/x-raw," + fields));
  };
  // GStreamer's 8-bit conversion from YUV is too dark by up to 4 levels; its 16-bit one is closer.
  if (GST_VIDEO_INFO_IS_YUV(&info)) convert_to("format=ARGB64");
  const uint64_t width =
      std::max<uint64_t>(gst_util_uint64_scale_int_round(info.width, info.par_n, info.par_d), 1);
  const std::string size =
      "width=" + std::to_string(width) + ",height=" + std::to_string(info.height);
  if (encoder_refuses("image/png," + size)) {
    throw std::runtime_error("This GStreamer cannot make a PNG with " + size +
                             ". A picture under 16x16 needs GStreamer 1.26 or later.");
  }
  convert_to("format=RGBA,pixel-aspect-ratio=1/1," + size);
}

}  // namespace

std::string encode_png(const HostFrame& frame) {
  std::string png;
  // A converter that cannot read its input only warns, and passes on memory that it never wrote.
  Pipeline pipeline(Pipeline::Warnings::Throw);
  const GstVideoInfo info = describe(frame.format);
  GstElement* source = pipeline.add("appsrc");
  g_object_set(source, "caps", Owned<GstCaps>(gst_video_info_to_caps(&info)).get(), "format",
               GST_FORMAT_TIME, nullptr);
  std::vector chain{source};
  add_conversion(pipeline, info, chain);
  chain.push_back(pipeline.add("pngenc"));
  chain.push_back(pipeline.add("fakesink"));
  Pipeline::link(chain);
  pipeline.watch_buffers(chain.back(), "sink", [&png](GstBuffer* encoded, GstCaps*) {
    png.resize(gst_buffer_get_size(encoded));
    gst_buffer_extract(encoded, 0, png.data(), png.size());
  });
  try {
    pipeline.play();
    GstFlowReturn flow = GST_FLOW_OK;
    g_signal_emit_by_name(source, "push-buffer", to_buffer(frame, info).get(), &flow);
    g_signal_emit_by_name(source, "end-of-stream", &flow);
    if (!pipeline.poll_end(60 * GST_SECOND) || png.empty()) {
      throw tools::PipelineError("The encoder gave nothing.");
    }
  } catch (const tools::PipelineError& error) {
    throw std::runtime_error(std::string("The frame could not be made into a PNG: ") +
                             error.what() + " GST_DEBUG=3 shows why.");
  }
  return png;
}

}  // namespace cudaipc::command
