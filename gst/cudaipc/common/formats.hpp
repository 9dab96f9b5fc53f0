#pragma once

#include <gst/video/video.h>

#include "cudaipc/common/refs.hpp"
#include "format/stream_format.hpp"

// Conversions between GStreamer's descriptions of a frame and the library's.
namespace cudaipc::gst {

// The buffer flags that describe the stream, and not the buffer's own memory.
inline constexpr guint kStreamFlags =
    ~guint{GST_MINI_OBJECT_FLAG_LAST - 1} & ~guint{GST_BUFFER_FLAG_TAG_MEMORY};

// Every format of video/x-raw that both the library and this GStreamer know, in both kinds of
// memory.
Ref<GstCaps> raw_video_caps(bool cuda_first);
// Those, and then Bayer, tensors and results.
Ref<GstCaps> supported_caps(bool cuda_first);

bool is_cuda(const GstCaps* caps);
// Only such buffers have a GstVideoMeta.
bool is_raw_video(const StreamFormat& format);
Ref<GstCaps> with_memory(const GstCaps* caps, bool cuda);

// Both throw Errc::InvalidArgument.
StreamFormat format_of(const GstCaps* caps);
// A GstCudaMemory needs a GstVideoInfo whatever it holds. So Bayer is described as grey, and a
// tensor as one row of bytes.
GstVideoInfo info_of(const GstCaps* caps);

Layout layout_of(const GstVideoInfo& info);
// The buffer's GstVideoMeta, if it has one, overrides `info`.
Layout layout_of(GstBuffer* buffer, const GstVideoInfo& info);
GstVideoInfo with_layout(GstVideoInfo info, const Layout& layout);

// A buffer with no memory yet.
Ref<GstBuffer> new_buffer(GstVideoInfo info, bool with_video_meta);

}  // namespace cudaipc::gst
