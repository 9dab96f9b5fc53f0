#include "cudaipc/overlay/result_matcher.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace cudaipc::gst {

void ResultMatcher::add(FrameInfo result) {
  constexpr size_t kMostResults = 1024;
  bytes_ += result.metas.size();
  results_.push_back(std::move(result));
  while (results_.size() > kMostResults || bytes_ > limits::kBacklogBytes) {
    auto oldest = std::ranges::find_if(
        results_, [&](const FrameInfo& each) { return each.source.stream != frame_.stream; });
    if (oldest == results_.end()) oldest = results_.begin();
    bytes_ -= oldest->metas.size();
    results_.erase(oldest);
  }
}

void ResultMatcher::move_to(FrameId frame) {
  frame_ = frame;
  const FrameInfo* newest = earlier();
  if (newest == nullptr) return;
  std::erase_if(results_, [&, kept = newest->source.index](const FrameInfo& each) {
    const bool is_old = each.source.stream == frame_.stream && each.source.index < kept;
    if (is_old) bytes_ -= each.metas.size();
    return is_old;
  });
}

const FrameInfo* ResultMatcher::own() const {
  const auto found = std::ranges::find_if(results_, [&](const FrameInfo& each) {
    return each.source.stream == frame_.stream && each.source.index == frame_.index;
  });
  return found != results_.end() ? &*found : nullptr;
}

bool ResultMatcher::is_settled() const {
  return std::ranges::any_of(results_, [&](const FrameInfo& each) {
    return each.source.stream == frame_.stream && each.source.index >= frame_.index;
  });
}

const FrameInfo* ResultMatcher::earlier() const {
  const FrameInfo* newest = nullptr;
  for (const FrameInfo& each : results_) {
    if (each.source.stream == frame_.stream && each.source.index < frame_.index &&
        (newest == nullptr || each.source.index > newest->source.index)) {
      newest = &each;
    }
  }
  return newest;
}

}  // namespace cudaipc::gst
