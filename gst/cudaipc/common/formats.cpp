#include "cudaipc/common/formats.hpp"

#include <gst/cuda/gstcuda.h>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace cudaipc::gst {

Ref<GstCaps> supported_caps(bool cuda_first) {
  std::string names;
  for (const PixelFormat& format : pixel_formats()) {
    const std::string name(format.name);
    if (gst_video_format_from_string(name.c_str()) == GST_VIDEO_FORMAT_UNKNOWN) continue;
    names += (names.empty() ? "" : ", ") + name;
  }
  const std::string size = "[ 1, " + std::to_string(limits::kDimension) + " ]";
  const Ref<GstCaps> plain(
      gst_caps_from_string(("video/x-raw, format={ " + names + " }, width=" + size +
                            ", height=" + size + ", framerate=" GST_VIDEO_FPS_RANGE)
                               .c_str()));
  Ref<GstCaps> caps = with_memory(plain.get(), cuda_first);
  gst_caps_append(caps.get(), with_memory(plain.get(), !cuda_first).release());
  return caps;
}

bool is_cuda(const GstCaps* caps) {
  return gst_caps_features_contains(gst_caps_get_features(caps, 0),
                                    GST_CAPS_FEATURE_MEMORY_CUDA_MEMORY) != FALSE;
}

Ref<GstCaps> with_memory(const GstCaps* caps, bool cuda) {
  Ref<GstCaps> copy(gst_caps_copy_nth(caps, 0));
  gst_caps_set_features(
      copy.get(), 0,
      cuda ? gst_caps_features_from_string(GST_CAPS_FEATURE_MEMORY_CUDA_MEMORY) : nullptr);
  return copy;
}

VideoFormat format_of(const GstCaps* caps) {
  const Ref<gchar> text(gst_caps_to_string(caps));
  return VideoFormat::from_caps(text.get());
}

GstVideoInfo info_of(const GstCaps* caps) {
  GstVideoInfo info;
  if (gst_caps_is_fixed(caps) == FALSE || gst_video_info_from_caps(&info, caps) == FALSE) {
    const Ref<gchar> text(gst_caps_to_string(caps));
    throw Error(Errc::InvalidArgument,
                "These caps do not describe one video format: " + printable(text.get()));
  }
  return info;
}

Layout layout_of(const GstVideoInfo& info) {
  Layout layout;
  layout.size = info.size;
  for (unsigned plane = 0; plane < GST_VIDEO_INFO_N_PLANES(&info); ++plane) {
    layout.offset.at(plane) = info.offset[plane];
    layout.stride.at(plane) = static_cast<uint32_t>(info.stride[plane]);
  }
  return layout;
}

Layout layout_of(GstBuffer* buffer, const GstVideoInfo& info) {
  Layout layout = layout_of(info);
  if (const GstVideoMeta* meta = gst_buffer_get_video_meta(buffer)) {
    for (unsigned plane = 0; plane < GST_VIDEO_INFO_N_PLANES(&info); ++plane) {
      layout.offset.at(plane) = meta->offset[plane];
      layout.stride.at(plane) = static_cast<uint32_t>(meta->stride[plane]);
    }
  } else if (gst_buffer_n_memory(buffer) == 1) {
    GstMemory* memory = gst_buffer_peek_memory(buffer, 0);
    if (gst_is_cuda_memory(memory) != FALSE) layout = layout_of(GST_CUDA_MEMORY_CAST(memory)->info);
  }
  layout.size = gst_buffer_get_size(buffer);
  return layout;
}

GstVideoInfo with_layout(GstVideoInfo info, const Layout& layout) {
  info.size = layout.size;
  for (unsigned plane = 0; plane < GST_VIDEO_INFO_N_PLANES(&info); ++plane) {
    info.offset[plane] = layout.offset.at(plane);
    info.stride[plane] = static_cast<gint>(layout.stride.at(plane));
  }
  return info;
}

Ref<GstBuffer> make_video_buffer(GstVideoInfo info) {
  Ref<GstBuffer> buffer(gst_buffer_new());
  gst_buffer_add_video_meta_full(buffer.get(), GST_VIDEO_FRAME_FLAG_NONE,
                                 GST_VIDEO_INFO_FORMAT(&info), static_cast<guint>(info.width),
                                 static_cast<guint>(info.height), GST_VIDEO_INFO_N_PLANES(&info),
                                 info.offset, info.stride);
  return buffer;
}

}  // namespace cudaipc::gst
