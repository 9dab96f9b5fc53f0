#include "video/track_cache.hpp"

#include <deque>
#include <filesystem>
#include <list>
#include <map>

#include "base/cpus.hpp"
#include "base/limits.hpp"
#include "base/process.hpp"

namespace cudaipc {

// The tracks that were used last, and the threads that index new ones. The process owns it, and any
// thread may call it.
class TrackCache {
 public:
  std::shared_ptr<TrackRequest> request(const std::string& path, const TrackOptions& options,
                                        FolderCheck check) {
    const DecodeLibrary& library = decode_library();
    if (path.empty())
      throw Error(Errc::NoSuchFile, "The path is empty. Give that of a video file.");
    // The process may change its folder while the file is open.
    std::error_code no_folder;
    const std::filesystem::path absolute = std::filesystem::absolute(path, no_folder);
    const Key key{no_folder ? path : absolute.string(), options};

    if (TrackRef track = look_up(key); track && track->is_current(check)) {
      auto found = std::make_shared<TrackRequest>();
      found->complete(std::move(track), std::nullopt);
      return found;
    }
    const std::lock_guard lock(mutex_);
    forget(key);
    std::weak_ptr<TrackRequest>& queued = queued_[key];
    if (auto same = queued.lock()) return same;
    auto request = std::make_shared<TrackRequest>();
    // Reading files waits for the disk, so more threads than CPUs help.
    if (threads_ < std::max(usable_cpus(), kFewestThreads) && threads_ <= tasks_.size() + busy_) {
      start_helper_thread("cudaipc-index", [this, &library] {
        for (bool more = true; more && run_helper_step([&] { more = index_next(library); });) {
        }
      });
      ++threads_;
    }
    tasks_.push_back({key, "'" + printable(path) + "'", request, request->cancelled_});
    queued = request;
    return request;
  }

 private:
  static constexpr unsigned kFewestThreads = 4;

  using Key = std::pair<std::string, TrackOptions>;
  struct Entry {
    Key key;
    TrackRef track;
    size_t bytes;
  };
  struct Task {
    Key key;
    std::string name;
    std::weak_ptr<TrackRequest> request;
    std::shared_ptr<std::atomic<bool>> cancelled;
  };

  TrackRef look_up(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    entries_.splice(entries_.end(), entries_, found->second);
    return found->second->track;
  }

  void forget(const Key& key) {
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return;
    bytes_ -= found->second->bytes;
    const auto entry = found->second;
    by_key_.erase(found);
    entries_.erase(entry);
  }

  void remember(const Key& key, const TrackRef& track) {
    forget(key);
    by_key_[key] = entries_.insert(entries_.end(), {key, track, track->bytes()});
    bytes_ += entries_.back().bytes;
    if (entries_.size() > limits::kIndexCacheTracks) forget(entries_.front().key);
    while (bytes_ > limits::kIndexCacheBytes && entries_.size() > 1) forget(entries_.front().key);
  }

  bool index_next(const DecodeLibrary& library) {
    std::unique_lock lock(mutex_);
    if (tasks_.empty()) {
      --threads_;
      return false;
    }
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    ++busy_;
    lock.unlock();

    TrackRef track;
    std::optional<Error> error;
    try {
      if (!*task.cancelled) {
        track = library.open_track(task.key.first, task.name, task.key.second, *task.cancelled);
      }
    } catch (...) {
      error = current_error();
    }
    const std::shared_ptr<TrackRequest> request = task.request.lock();
    lock.lock();
    --busy_;
    if (track) remember(task.key, track);
    // A later request has taken the place of one that was cancelled.
    if (const auto queued = queued_.find(task.key);
        queued != queued_.end() && (request || queued->second.expired())) {
      queued_.erase(queued);
    }
    lock.unlock();
    if (request) request->complete(std::move(track), std::move(error));
    return true;
  }

  std::mutex mutex_;
  std::list<Entry> entries_;  // The longest unused first.
  std::map<Key, std::list<Entry>::iterator> by_key_;
  size_t bytes_ = 0;
  std::deque<Task> tasks_;
  std::map<Key, std::weak_ptr<TrackRequest>> queued_;  // Those that have no result yet.
  unsigned threads_ = 0;
  unsigned busy_ = 0;
};

TrackRef TrackRequest::wait(Deadline deadline) {
  std::unique_lock lock(mutex_);
  while (!track_ && !error_ && Clock::now() < deadline) {
    wait_until(done_, lock, decoding_wait_slice(deadline));
  }
  if (error_) throw Error(*error_);
  return track_;
}

void TrackRequest::when_done(Callback callback) {
  {
    const std::lock_guard lock(mutex_);
    if (!track_ && !error_) return callbacks_.push_back(std::move(callback));
  }
  callback(track_, error_ ? &*error_ : nullptr);
}

void TrackRequest::complete(TrackRef track, std::optional<Error> error) {
  std::unique_lock lock(mutex_);
  track_ = std::move(track);
  error_ = std::move(error);
  const std::vector<Callback> callbacks = std::exchange(callbacks_, {});
  done_.notify_all();
  lock.unlock();
  for (const Callback& callback : callbacks) callback(track_, error_ ? &*error_ : nullptr);
}

std::shared_ptr<TrackRequest> request_track(const std::string& path, const TrackOptions& options,
                                            FolderCheck check) {
  return per_process<TrackCache>().request(path, options, check);
}

}  // namespace cudaipc
