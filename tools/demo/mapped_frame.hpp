#pragma once

#include <gst/video/video.h>

#include <stdexcept>

namespace cudaipc::demo {

// A buffer that is mapped for reading, for one scope on one thread. Unless `flags` has
// GST_MAP_CUDA, mapping downloads a frame that is on the GPU.
class MappedFrame {
 public:
  MappedFrame(GstBuffer* buffer, GstCaps* caps, int flags = 0) {
    GstVideoInfo info;
    if (!gst_video_info_from_caps(&info, caps) ||
        !gst_video_frame_map(&frame_, &info, buffer,
                             static_cast<GstMapFlags>(GST_MAP_READ | flags))) {
      throw std::runtime_error("A frame could not be read.");
    }
  }
  MappedFrame(const MappedFrame&) = delete;
  MappedFrame& operator=(const MappedFrame&) = delete;
  ~MappedFrame() { gst_video_frame_unmap(&frame_); }

  [[nodiscard]] const GstVideoFrame& get() const { return frame_; }

 private:
  GstVideoFrame frame_{};
};

}  // namespace cudaipc::demo
