#include "video/batch_decoder.hpp"

#include "base/limits.hpp"

namespace cudaipc {

BatchDecoder::BatchDecoder(VideoOptions options, std::shared_ptr<Transform> transform)
    : options_(std::move(options)),
      transform_(BatchJob::transform_for(options_, std::move(transform))) {
  decode_library();
}

void BatchDecoder::Notices::add_once(const std::string& warning) {
  constexpr size_t kMostRemembered = 4096;
  const std::lock_guard lock(mutex);
  if (given.size() == kMostRemembered) given.clear();
  if (given.insert(warning).second) warnings.add(warning);
}

void BatchDecoder::submit(std::span<const std::string> paths, BatchJob::Request request) {
  // The lock also keeps a file's frames in the order of their batches, which its decoder relies on.
  const std::lock_guard lock(mutex_);
  if (submitted_.size() == limits::kBatchesInFlight) {
    throw Error(Errc::InvalidArgument, "At most " + std::to_string(limits::kBatchesInFlight) +
                                           " batches may be in flight. Take one first.");
  }
  if (!pool_) pool_ = options_.open_pool();
  request.has_file_axis = true;
  const bool survives_bad_files = request.survives_bad_files;
  Submission submission{std::make_shared<BatchJob>(transform_, pool_, std::move(request)), {}};
  for (size_t file = 0; file < paths.size(); ++file) {
    const auto start = [weak_job = std::weak_ptr(submission.job), file, options = options_,
                        notices = notices_](const TrackRef& track, const Error* error) {
      const std::shared_ptr<BatchJob> job = weak_job.lock();
      if (!job) return;
      if (error != nullptr) return job->fail(file, *error);
      if (!track->info().warning.empty()) notices->add_once(track->info().warning);
      job->start(file, track, options.orientation(track->info()));
    };
    try {
      submission.tracks.push_back(
          request_track(paths[file], options_.track, FolderCheck::FirstPicture));
    } catch (const Error& error) {
      if (!survives_bad_files) throw;
      submission.job->fail(file, error);
      continue;
    }
    submission.tracks.back()->when_done(start);
  }
  submitted_.push_back(std::move(submission));
}

std::shared_ptr<BatchJob> BatchDecoder::get(Deadline deadline) {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (submitted_.empty())
      throw Error(Errc::InvalidArgument, "No batch is on its way: submit one first");
    std::shared_ptr<BatchJob> job = submitted_.front().job;
    lock.unlock();
    if (!job->wait(deadline)) return nullptr;
    lock.lock();
    // Another thread may have taken it meanwhile.
    if (submitted_.empty() || submitted_.front().job != job) continue;
    submitted_.pop_front();
    return job;
  }
}

}  // namespace cudaipc
