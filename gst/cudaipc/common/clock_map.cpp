#include "cudaipc/common/clock_map.hpp"

#include <algorithm>
#include <utility>

#include "base/time.hpp"
#include "cudaipc/common/refs.hpp"

namespace cudaipc::gst {
namespace {

// A stream that is further behind than this, pauses apart, has a slow producer, and would never
// catch up.
constexpr int64_t kLongestCatchUp = 5 * GST_SECOND;
constexpr int64_t kClockJitter = 20 * GST_MSECOND;
constexpr uint64_t kLongestDuration = 60 * GST_SECOND;

}  // namespace

std::optional<int64_t> ClockMap::origin(GstElement* element) {
  GST_OBJECT_LOCK(element);
  const auto base_time = static_cast<GstClockTime>(element->base_time);
  const bool is_monotonic = monotonic_clock_ && element->clock == monotonic_clock_.get();
  GST_OBJECT_UNLOCK(element);
  if (is_monotonic) return static_cast<int64_t>(base_time);

  Ref<GstClock> clock(gst_element_get_clock(element));
  if (!clock) return std::nullopt;
  // If the clock reads between two readings of ours, it is the same clock, and the mapping is
  // exact. A long gap between those readings means that we were preempted, and proves nothing.
  constexpr uint64_t kLongestGap = 50 * GST_USECOND;
  for (int attempt = 0;; ++attempt) {
    const uint64_t before = monotonic_ns();
    const uint64_t theirs = gst_clock_get_time(clock.get());
    const uint64_t after = monotonic_ns();
    if (theirs >= before && theirs <= after) {
      // Any other kind may drift away later.
      if (G_OBJECT_TYPE(clock.get()) == GST_TYPE_SYSTEM_CLOCK) monotonic_clock_ = std::move(clock);
      return static_cast<int64_t>(base_time);
    }
    if (after - before < kLongestGap || attempt == 2) {
      return static_cast<int64_t>(base_time + before + ((after - before) / 2) - theirs);
    }
  }
}

GstClockTime TimestampMapper::next(GstElement* element, const FrameInfo& frame, bool after_drop) {
  const uint64_t clock_time = frame.clock_time == kNone ? monotonic_ns() : frame.clock_time;
  const auto origin = clock_.origin(element);
  const auto running_time = [&](uint64_t time) {
    return origin ? static_cast<int64_t>(time - static_cast<uint64_t>(*origin)) : 0;
  };
  const int64_t due = running_time(clock_time);
  const GstClockTime base_time = gst_element_get_base_time(element);
  paused_for_ += static_cast<int64_t>(base_time - std::exchange(base_time_, base_time));
  const uint64_t distance = clock_time - std::min(clock_time, last_clock_time_);

  // A flushing seek in this pipeline starts its running time again.
  const int64_t now = running_time(monotonic_ns());
  if (now + kClockJitter < std::exchange(last_now_, now)) count_ = 0;

  if (count_ == 0 || std::cmp_greater(due, last_)) {
    paused_for_ = 0;
    last_ = static_cast<GstClockTime>(std::max<int64_t>(due, 0));
  } else {
    // It keeps its distance from the frame before, within reason: a first frame may be very old.
    const bool has_duration = frame.duration > 0 && frame.duration <= kLongestDuration;
    const uint64_t usual = has_duration ? frame.duration : 40 * GST_MSECOND;
    const uint64_t longest = std::max<uint64_t>(usual + GST_USECOND, count_ == 1 ? 0 : GST_SECOND);
    uint64_t step = has_duration ? usual : GST_MSECOND;
    if (distance > 0) step = std::min(distance, longest);

    const bool is_latest = delivery_ == Delivery::Latest;
    const bool has_paused = paused_for_ > 0;
    const bool is_jump = distance > std::max(usual, last_distance_) / 2 * 3;
    if (has_paused && is_latest &&
        due + paused_for_ > static_cast<int64_t>(last_) - kLongestCatchUp) {
      // The frames that were due in the pause are hurried, so that later ones keep their own time.
      step = std::min<uint64_t>(step, GST_MSECOND);
    } else if (after_drop || (has_paused && (is_latest || is_jump))) {
      // Time that a drop or a pause has swallowed must not put the frame into the future. A syncing
      // sink would wait for it, lose frames meanwhile, and so wait for each later one too.
      const int64_t until_now = now - static_cast<int64_t>(last_);
      step = std::min<uint64_t>(step, std::max<int64_t>(until_now, GST_MSECOND));
    }
    last_ += step;
  }
  last_distance_ = count_ > 0 ? distance : 0;
  ++count_;
  last_clock_time_ = clock_time;
  return last_;
}

}  // namespace cudaipc::gst
