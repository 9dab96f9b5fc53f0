#include "cudaipc/src/timestamp_mapper.hpp"

#include <algorithm>
#include <utility>

#include "cudaipc/common/element_time_limits.hpp"

namespace cudaipc::gst {

using namespace element_time_limits;

uint64_t TimestampMapper::next(const FrameTimes& frame, const PipelineTimes& pipeline) {
  const auto running_time = [&](uint64_t time) {
    return static_cast<int64_t>(pipeline.origin ? time - static_cast<uint64_t>(*pipeline.origin)
                                                : 0);
  };
  const uint64_t clock_time = frame.clock_time == kNone ? pipeline.now : frame.clock_time;
  const uint64_t distance = clock_time - std::min(clock_time, last_clock_time_);
  const int64_t due = running_time(clock_time);
  const int64_t now = running_time(pipeline.now);
  paused_for_ += static_cast<int64_t>(pipeline.base_time - base_time_);
  base_time_ = pipeline.base_time;

  // A flushing seek in this pipeline starts its running time again.
  if (now + in_ns(kClockJitter) < std::exchange(last_now_, now)) count_ = 0;

  if (count_ == 0 || std::cmp_greater(due, last_timestamp_)) {
    paused_for_ = 0;
    last_timestamp_ = static_cast<uint64_t>(std::max<int64_t>(due, 0));
  } else {
    last_timestamp_ += step_for_overdue(frame, distance, due, now);
  }
  last_distance_ = count_ > 0 ? distance : 0;
  last_clock_time_ = clock_time;
  ++count_;
  return last_timestamp_;
}

// How far after the last timestamp to put a frame whose own time, `due`, is not after it.
// `distance` is how far the producer put it after the last frame.
uint64_t TimestampMapper::step_for_overdue(const FrameTimes& frame, uint64_t distance, int64_t due,
                                           int64_t now) const {
  constexpr uint64_t kShortestStep = in_ns(kShortestTimestampStep);
  const bool has_duration =
      frame.duration > 0 && std::cmp_less_equal(frame.duration, in_ns(kLongestFrameDuration));
  const uint64_t usual = has_duration ? frame.duration : in_ns(kAssumedFrameDuration);
  // The first frame may have waited at its producer for any time, so no gap is kept after it.
  const uint64_t longest = std::max<uint64_t>(usual + in_ns(kDurationRounding),
                                              count_ == 1 ? 0 : in_ns(kLongestOverdueGap));
  uint64_t step = has_duration ? usual : kShortestStep;
  if (distance > 0) step = std::min(distance, longest);

  const auto last = static_cast<int64_t>(last_timestamp_);
  const bool is_latest = delivery_ == Delivery::Latest;
  const bool has_paused = paused_for_ > 0;
  if (has_paused && is_latest && due > last - in_ns(kLongestCatchUp) - paused_for_) {
    // The frames that were due in the pause are hurried, so that later ones keep their own time.
    return std::min(step, kShortestStep);
  }
  const bool is_jump = distance > std::max(usual, last_distance_) / 2 * 3;
  if (frame.after_drop || (has_paused && (is_latest || is_jump))) {
    // The time that passed in a drop or a pause must not put the frame into the future. A syncing
    // sink would wait for it, lose frames meanwhile, and so wait for each later one too.
    return std::min<uint64_t>(step, std::max<int64_t>(now - last, kShortestStep));
  }
  return step;
}

}  // namespace cudaipc::gst
