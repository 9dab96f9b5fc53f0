#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/export.hpp"
#include "base/warnings.hpp"
#include "video/batch_job.hpp"
#include "video/track_cache.hpp"

namespace cudaipc {

// Decodes batches from any files, and gives them in the order in which they were submitted. A C
// handle owns it, and any thread may call it.
class CUDAIPC_EXPORT BatchDecoder {
 public:
  // `transform` may be null.
  BatchDecoder(VideoOptions options, std::shared_ptr<Transform> transform);

  // The request has a clip for each path.
  void submit(std::span<const std::string> paths, BatchJob::Request request);
  // The oldest job, once it is ready to be taken. Null at `deadline`.
  std::shared_ptr<BatchJob> get(Deadline deadline);

  Warnings& warnings() { return notices_->warnings; }

 private:
  struct Submission {
    std::shared_ptr<BatchJob> job;
    std::vector<std::shared_ptr<TrackRequest>> tracks;
  };
  // Indexing threads may add to it just after the decoder has gone.
  struct Notices {
    void add_once(const std::string& warning);

    Warnings warnings;
    std::mutex mutex;
    std::unordered_set<std::string> given;
  };

  const VideoOptions options_;
  const std::shared_ptr<Transform> transform_;
  const std::shared_ptr<Notices> notices_ = std::make_shared<Notices>();
  std::mutex mutex_;
  std::shared_ptr<DecoderPool> pool_;  // From the first batch on.
  std::deque<Submission> submitted_;
};

}  // namespace cudaipc
