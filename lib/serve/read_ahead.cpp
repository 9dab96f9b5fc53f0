#include "serve/read_ahead.hpp"

#include <algorithm>

#include "base/time_limits.hpp"

namespace cudaipc {
namespace {

constexpr size_t kMostRuns = 256;
// Two neighbouring frames are often all that a reader wants.
constexpr uint64_t kShortestRun = 3;
// The window grows with the run, so that a short clip wastes little.
constexpr uint64_t kFramesAheadPerFrameRead = 4;

}  // namespace

ReadAhead::Span ReadAhead::on_request(uint64_t index, Deadline now) {
  const auto found = std::ranges::find(runs_, index, &Run::next);
  if (found != runs_.end()) {
    runs_.splice(runs_.begin(), runs_, found);
  } else {
    if (runs_.size() == kMostRuns) runs_.pop_back();
    runs_.emplace_front();
  }
  Run& run = runs_.front();
  run.next = index + 1;
  run.last_request = now;
  if (++run.count < kShortestRun) return {};

  const auto readers = static_cast<uint64_t>(std::ranges::count_if(runs_, [&](const Run& each) {
    return each.count >= kShortestRun && now - each.last_request < time_limits::kIdleReader;
  }));
  const uint64_t window = std::min(most_frames_ / readers, run.count * kFramesAheadPerFrameRead);
  const uint64_t first = std::max(run.predicted_end, run.next);
  // Decoders are better used by a few large requests than by many small ones.
  if (first - run.next > window / 2) return {};
  run.predicted_end = std::max(first, std::min(run.next + window, length_));
  return {first, run.predicted_end};
}

}  // namespace cudaipc
