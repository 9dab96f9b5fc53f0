#include "session/producer/history.hpp"

#include <algorithm>
#include <vector>

namespace cudaipc {

// Looks each frame up when it is taken, so that a request that waits pins no memory.
class History::Request final : public FrameRequest {
 public:
  Request(History& history, std::span<const uint64_t> indices)
      : history_(history), indices_(indices.begin(), indices.end()) {}

  std::optional<FrameResult> take(size_t position) override {
    return history_.look_up(indices_.at(position));
  }

 private:
  History& history_;
  std::vector<uint64_t> indices_;
};

void History::append(FrameRef frame) {
  count_ = frame->info.index + 1;
  if (limit_ == 0) return;
  format_ = frame->format;
  keep(std::move(frame));
}

void History::append_failure(Error error) {
  ++count_;
  if (limit_ == 0) return;
  failures_.emplace(count_ - 1, std::move(error));
  keep(nullptr);
}

void History::keep(FrameRef frame) {
  frames_.push_back(std::move(frame));
  if (limit_ > 0 && std::cmp_greater(frames_.size(), limit_)) pop_oldest();
  notify();
}

void History::pop_oldest() {
  if (!frames_.front()) failures_.erase(failures_.begin());
  frames_.pop_front();
}

bool History::set_finished(bool finished) {
  if (std::exchange(finished_, finished) == finished) return false;
  notify();
  return true;
}

bool History::evict_oldest() {
  if (frames_.empty()) return false;
  pop_oldest();
  notify();
  return true;
}

void History::clear() {
  frames_.clear();
  failures_.clear();
  notify();
}

FrameRef History::frame_at(uint64_t index) const {
  const IndexSpan kept{count_ - frames_.size(), count_};
  return kept.contains(index) ? frames_[index - kept.first] : nullptr;
}

uint64_t History::index_at(uint64_t clock_time) const {
  // A publisher may give its frames any times, so they cannot be searched by halves.
  const auto found = std::find_if(frames_.rbegin(), frames_.rend(), [&](const FrameRef& frame) {
    return frame && frame->info.clock_time <= clock_time;
  });
  return found != frames_.rend() ? (*found)->info.index : count_ - frames_.size();
}

std::unique_ptr<FrameRequest> History::request(std::span<const uint64_t> indices) {
  return std::make_unique<Request>(*this, indices);
}

std::optional<FrameResult> History::look_up(uint64_t index) {
  const Range kept = range();
  if (index >= kept.first && index < kept.count) {
    if (const FrameRef& frame = frames_[index - kept.first]) return Frame(frame);
    return failures_.at(index);
  }
  if (index < kept.first || kept.finished) return no_such_frame(index, kept, name_);
  return std::nullopt;
}

void History::notify() const {
  if (listener_) listener_();
}

}  // namespace cudaipc
