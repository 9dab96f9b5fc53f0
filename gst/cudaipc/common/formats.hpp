#pragma once

#include <gst/video/video.h>

#include "cudaipc/common/refs.hpp"
#include "format/video_format.hpp"

// Conversions between GStreamer's descriptions of a picture and the library's.
namespace cudaipc::gst {

// The buffer flags that describe the stream, and not the buffer's own memory.
inline constexpr guint kStreamFlags =
    ~guint{GST_MINI_OBJECT_FLAG_LAST - 1} & ~guint{GST_BUFFER_FLAG_TAG_MEMORY};

// Every format that both the library and this GStreamer know, in both kinds of memory.
Ref<GstCaps> supported_caps(bool cuda_first);

bool is_cuda(const GstCaps* caps);
Ref<GstCaps> with_memory(const GstCaps* caps, bool cuda);

// Both throw Errc::InvalidArgument.
VideoFormat format_of(const GstCaps* caps);
GstVideoInfo info_of(const GstCaps* caps);

Layout layout_of(const GstVideoInfo& info);
// The buffer's GstVideoMeta, if it has one, overrides `info`.
Layout layout_of(GstBuffer* buffer, const GstVideoInfo& info);
GstVideoInfo with_layout(GstVideoInfo info, const Layout& layout);

// A buffer with a GstVideoMeta, and no memory yet.
Ref<GstBuffer> make_video_buffer(GstVideoInfo info);

}  // namespace cudaipc::gst
