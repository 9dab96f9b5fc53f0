#include "cudaipc/common/formats.hpp"

#include <gst/cuda/gstcuda.h>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace cudaipc::gst {
namespace {

std::string video_caps_text(const char* media_type, std::span<const PixelFormat> formats) {
  std::string names;
  for (const PixelFormat& format : formats) {
    const std::string name(format.name);
    if (format.is_bayer || gst_video_format_from_string(name.c_str()) != GST_VIDEO_FORMAT_UNKNOWN) {
      names += (names.empty() ? "" : ", ") + name;
    }
  }
  const std::string size = "[ 1, " + std::to_string(limits::kDimension) + " ]";
  return std::string(media_type) + ", format={ " + names + " }, width=" + size +
         ", height=" + size + ", framerate=" GST_VIDEO_FPS_RANGE;
}

Ref<GstCaps> in_both_memories(const std::string& text, bool cuda_first) {
  const Ref<GstCaps> plain(gst_caps_from_string(text.c_str()));
  Ref<GstCaps> caps = with_memory(plain.get(), cuda_first);
  gst_caps_append(caps.get(), with_memory(plain.get(), !cuda_first).release());
  return caps;
}

GstVideoInfo stand_in_info(const GstCaps* caps) {
  const StreamFormat format = format_of(caps);
  const VideoFormat* bayer = format.is_video() ? &format.video() : nullptr;
  const Layout layout = format.layout(false);
  GstVideoInfo info;
  gst_video_info_init(&info);
  const bool is_wide = bayer != nullptr && bayer->pixels().planes[0].sample_bytes == 2;
  info.finfo =
      gst_video_format_get_info(is_wide ? GST_VIDEO_FORMAT_GRAY16_LE : GST_VIDEO_FORMAT_GRAY8);
  info.width = static_cast<gint>(bayer != nullptr ? bayer->width() : layout.size);
  info.height = static_cast<gint>(bayer != nullptr ? bayer->height() : 1);
  gst_structure_get_fraction(gst_caps_get_structure(caps, 0), "framerate", &info.fps_n,
                             &info.fps_d);
  return with_layout(info, layout);
}

}  // namespace

Ref<GstCaps> raw_video_caps(bool cuda_first) {
  return in_both_memories(video_caps_text("video/x-raw", pixel_formats()), cuda_first);
}

Ref<GstCaps> supported_caps(bool cuda_first) {
  Ref<GstCaps> caps = raw_video_caps(cuda_first);
  for (const std::string& text :
       {video_caps_text("video/x-bayer", bayer_formats()), std::string(TensorFormat::kMediaType)}) {
    gst_caps_append(caps.get(), in_both_memories(text, cuda_first).release());
  }
  gst_caps_append(caps.get(), gst_caps_from_string(EmptyFormat().caps.c_str()));
  return caps;
}

bool is_cuda(const GstCaps* caps) {
  return gst_caps_features_contains(gst_caps_get_features(caps, 0),
                                    GST_CAPS_FEATURE_MEMORY_CUDA_MEMORY) != FALSE;
}

bool is_raw_video(const StreamFormat& format) {
  return format.is_video() && !format.video().pixels().is_bayer;
}

Ref<GstCaps> with_memory(const GstCaps* caps, bool cuda) {
  Ref<GstCaps> copy(gst_caps_copy_nth(caps, 0));
  gst_caps_set_features(
      copy.get(), 0,
      cuda ? gst_caps_features_from_string(GST_CAPS_FEATURE_MEMORY_CUDA_MEMORY) : nullptr);
  return copy;
}

StreamFormat format_of(const GstCaps* caps) {
  const Ref<gchar> text(gst_caps_to_string(caps));
  return StreamFormat::from_caps(text.get());
}

GstVideoInfo info_of(const GstCaps* caps) {
  const bool is_fixed = gst_caps_is_fixed(caps) != FALSE;
  if (is_fixed && gst_structure_has_name(gst_caps_get_structure(caps, 0), "video/x-raw") == FALSE) {
    return stand_in_info(caps);
  }
  GstVideoInfo info;
  if (!is_fixed || gst_video_info_from_caps(&info, caps) == FALSE) {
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
  if (info.stride[0] == 0)
    info.width = info.stride[0] = static_cast<gint>(layout.size);  // A tensor.
  return info;
}

Ref<GstBuffer> new_buffer(GstVideoInfo info, bool with_video_meta) {
  Ref<GstBuffer> buffer(gst_buffer_new());
  if (!with_video_meta) return buffer;
  gst_buffer_add_video_meta_full(buffer.get(), GST_VIDEO_FRAME_FLAG_NONE,
                                 GST_VIDEO_INFO_FORMAT(&info), static_cast<guint>(info.width),
                                 static_cast<guint>(info.height), GST_VIDEO_INFO_N_PLANES(&info),
                                 info.offset, info.stride);
  return buffer;
}

}  // namespace cudaipc::gst
