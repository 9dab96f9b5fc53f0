#pragma once

#include <gst/video/video.h>

#include <mutex>

namespace cudaipc::tools {

// Mends the colorimetry of a video that states only part of it, which GStreamer mishandles twice.
// Its H.264 and H.265 parsers then pass none of it on, so NVDEC's frames are taken for the default.
// And given a range but no matrix, its converters ignore the range and turn grey red.
// It must outlive the streaming of the elements that it is given.
class ColourMender {
 public:
  // Learns what the stream that enters `decoder` says of itself.
  void watch(GstElement* decoder);
  // Completes the caps that enter `converter`.
  void mend(GstElement* converter);

 private:
  static GstPadProbeReturn on_coded(GstPad* pad, GstPadProbeInfo* probe, gpointer self);
  static GstPadProbeReturn on_decoded(GstPad* pad, GstPadProbeInfo* probe, gpointer self);
  void learn(const GstCaps* caps, GstBuffer* first_buffer);

  std::mutex mutex_;
  GstVideoColorimetry coded_{};  // Only its range and matrix.
  bool has_new_caps_ = false;
};

}  // namespace cudaipc::tools
