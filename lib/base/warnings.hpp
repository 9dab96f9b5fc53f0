#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <string>

namespace cudaipc {

// The newest few warnings of one object, until the caller takes them. That object owns it, and any
// thread may use it.
class Warnings {
 public:
  void add(std::string text) {
    constexpr size_t kMostKept = 16;
    const std::lock_guard lock(mutex_);
    if (texts_.size() == kMostKept) texts_.pop_front();
    texts_.push_back(std::move(text));
    any_ = true;
  }

  // Callers ask after every frame, so finding none takes no lock.
  std::optional<std::string> take() noexcept {
    if (!any_) return std::nullopt;
    const std::lock_guard lock(mutex_);
    if (texts_.empty()) return std::nullopt;
    std::string oldest = std::move(texts_.front());
    texts_.pop_front();
    any_ = !texts_.empty();
    return oldest;
  }

 private:
  std::mutex mutex_;
  std::deque<std::string> texts_;
  std::atomic<bool> any_{false};
};

}  // namespace cudaipc
