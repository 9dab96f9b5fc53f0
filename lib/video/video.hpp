#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "base/export.hpp"
#include "base/time.hpp"
#include "batch/transform.hpp"
#include "video/decoding.hpp"
#include "video/track_cache.hpp"
#include "video/video_options.hpp"

namespace cudaipc {

// A file with the options that it is read with. A C handle and its readers own it together, and any
// thread may call it.
class CUDAIPC_EXPORT Video {
 public:
  // Starts to index the file, and returns at once.
  Video(const std::string& path, VideoOptions options);

  [[nodiscard]] const VideoOptions& options() const { return options_; }
  // Null at `deadline`. Throws if the file cannot be read.
  [[nodiscard]] TrackRef track(Deadline deadline = kForever) const;
  // Starts CUDA on first use.
  std::shared_ptr<DecoderPool> pool();
  // What makes its batches where no transform is given. Throws if its format has none.
  std::shared_ptr<Transform> conversion();

 private:
  const VideoOptions options_;
  const std::shared_ptr<TrackRequest> opening_;
  std::mutex mutex_;
  std::shared_ptr<DecoderPool> pool_;
  std::shared_ptr<Transform> conversion_;
};

}  // namespace cudaipc
