#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "video/decoding.hpp"

namespace cudaipc {

// A track that is being indexed, or has been. Those who want it own it together, and the work is
// cancelled when the last of them drops it. Any thread may call it.
class TrackRequest {
 public:
  // Gets either a track or an error.
  using Callback = std::function<void(const TrackRef&, const Error*)>;

  TrackRequest() = default;
  TrackRequest(const TrackRequest&) = delete;
  TrackRequest& operator=(const TrackRequest&) = delete;
  ~TrackRequest() { *cancelled_ = true; }

  // Null at `deadline`. Throws if the file cannot be read.
  TrackRef wait(Deadline deadline);
  // Calls back at once if the result is known, and otherwise on a helper thread.
  void when_done(Callback callback);

 private:
  friend class TrackCache;

  void complete(TrackRef track, std::optional<Error> error);

  const std::shared_ptr<std::atomic<bool>> cancelled_ = std::make_shared<std::atomic<bool>>(false);
  std::mutex mutex_;
  std::condition_variable done_;
  TrackRef track_;
  std::optional<Error> error_;
  std::vector<Callback> callbacks_;
};

// Gives the track from the process's bounded cache if its file has not changed, and otherwise
// starts to index it on a helper thread.
std::shared_ptr<TrackRequest> request_track(const std::string& path, const TrackOptions& options,
                                            FolderCheck check);

}  // namespace cudaipc
