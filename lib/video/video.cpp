#include "video/video.hpp"

namespace cudaipc {

Video::Video(const std::string& path, VideoOptions options)
    : options_(std::move(options)), opening_(request_track(path, options_.track)) {}

TrackRef Video::track(Deadline deadline) const {
  return opening_->wait(deadline);
}

std::shared_ptr<DecoderPool> Video::pool() {
  const std::lock_guard lock(mutex_);
  if (!pool_) pool_ = options_.open_pool();
  return pool_;
}

}  // namespace cudaipc
