#pragma once

#include <memory>
#include <optional>

#include "base/export.hpp"
#include "cudaipc.h"
#include "preprocess/placement.hpp"
#include "video/decoding.hpp"

namespace cudaipc {

// How files are read. It is a plain value, and always a valid one.
struct CUDAIPC_EXPORT VideoOptions {
  // Throws Errc::InvalidArgument.
  explicit VideoOptions(const cudaipc_video_options& given);

  // Starts CUDA, unless the device is the host.
  [[nodiscard]] std::shared_ptr<DecoderPool> open_pool() const;
  // What turns a stored picture of that track the way that was asked for.
  [[nodiscard]] View orientation(const TrackInfo& info) const;
  // Whether a frame is a plain copy of such a picture of that track.
  [[nodiscard]] bool copies(const TrackInfo& info, const VideoFormat& decoded) const;
  // The format of the frame that is made from it, which for a copy is `decoded` itself.
  [[nodiscard]] FormatRef frame_format(const TrackInfo& info, const FormatRef& decoded) const;

  TrackOptions track;
  // Nothing if a frame is a copy of the decoded picture.
  std::optional<TransformOptions> conversion;
  bool upright = true;
  int device = CUDAIPC_ANY_DEVICE;
  CUcontext context = nullptr;
  uint64_t read_ahead = 0;
};

}  // namespace cudaipc
