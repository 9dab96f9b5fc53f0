#include "video/video.hpp"

#include <map>

#include "base/process.hpp"
#include "video/batch_job.hpp"

namespace cudaipc {
namespace {

// A transform keeps its batches' memory, and a program may keep thousands of videos open. So they
// share these. The process owns it, and any thread may use it under the mutex.
struct Conversions {
  std::mutex mutex;
  std::map<std::pair<std::string, CUcontext>, std::weak_ptr<Transform>> by_format_and_context;
};

}  // namespace

Video::Video(const std::string& path, VideoOptions options)
    : options_(std::move(options)),
      opening_(request_track(path, options_.track, FolderCheck::EveryPicture)) {}

TrackRef Video::track(Deadline deadline) const {
  return opening_->wait(deadline);
}

std::shared_ptr<DecoderPool> Video::pool() {
  const std::lock_guard lock(mutex_);
  if (!pool_) pool_ = options_.open_pool();
  return pool_;
}

std::shared_ptr<Transform> Video::conversion() {
  const std::lock_guard lock(mutex_);
  if (conversion_) return conversion_;
  auto& all = per_process<Conversions>();
  const std::lock_guard all_lock(all.mutex);
  std::erase_if(all.by_format_and_context, [](const auto& each) { return each.second.expired(); });
  const char* format = options_.conversion ? options_.conversion->format().name : "";
  std::weak_ptr<Transform>& known = all.by_format_and_context[{format, options_.context}];
  known = conversion_ = BatchJob::transform_for(options_, known.lock());
  return conversion_;
}

}  // namespace cudaipc
