#include "cudaipc/overlay/result_matcher.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace cudaipc::gst {

void ResultMatcher::add(Result result) {
  constexpr size_t kMostResults = 1024;
  bytes_ += result.metas.size();
  results_.push_back(std::move(result));
  while (results_.size() > kMostResults || bytes_ > limits::kBacklogBytes) {
    auto oldest = std::ranges::find_if(
        results_, [&](const Result& each) { return each.source.stream != frame_.stream; });
    if (oldest == results_.end()) oldest = results_.begin();
    bytes_ -= oldest->metas.size();
    results_.erase(oldest);
  }
}

void ResultMatcher::move_to(FrameId frame, uint64_t clock_time) {
  constexpr size_t kMostRecent = 4096;
  if (frame.stream != frame_.stream) {
    recent_.clear();
    oldest_to_hold_ = 0;
  }
  frame_ = frame;
  clock_time_ = clock_time;
  for (; !recent_.empty() && is_too_old(recent_.front().clock_time); recent_.pop_front()) {
    oldest_to_hold_ = recent_.front().index + 1;
  }
  if (recent_.size() < kMostRecent) recent_.push_back({frame.index, clock_time});

  const Result* newest = earlier();
  if (newest == nullptr) return;
  std::erase_if(results_, [&, kept = newest->source.index](const Result& each) {
    const bool is_old = each.source.stream == frame_.stream && each.source.index < kept;
    if (is_old) bytes_ -= each.metas.size();
    return is_old;
  });
}

const Result* ResultMatcher::own() const {
  const auto found = std::ranges::find_if(results_, [&](const Result& each) {
    return each.source.stream == frame_.stream && each.source.index == frame_.index;
  });
  return found != results_.end() ? &*found : nullptr;
}

bool ResultMatcher::is_settled() const {
  return std::ranges::any_of(results_, [&](const Result& each) {
    return each.source.stream == frame_.stream && each.source.index >= frame_.index;
  });
}

const Result* ResultMatcher::held() const {
  const Result* result = hold_ns_ > 0 ? earlier() : nullptr;
  const bool is_recent = result != nullptr && result->source.index >= oldest_to_hold_ &&
                         !is_too_old(result->clock_time);
  return is_recent ? result : nullptr;
}

bool ResultMatcher::is_too_old(uint64_t clock_time) const {
  return clock_time_ - std::min(clock_time_, clock_time) > hold_ns_;
}

const Result* ResultMatcher::earlier() const {
  const Result* newest = nullptr;
  for (const Result& each : results_) {
    if (each.source.stream == frame_.stream && each.source.index < frame_.index &&
        (newest == nullptr || each.source.index > newest->source.index)) {
      newest = &each;
    }
  }
  return newest;
}

}  // namespace cudaipc::gst
