#include "cudaipc/common/clock_map.hpp"

#include <utility>

#include "base/time.hpp"
#include "cudaipc/common/element_time_limits.hpp"

namespace cudaipc::gst {

std::optional<int64_t> ClockMap::origin(GstElement* element) {
  GST_OBJECT_LOCK(element);
  const auto base_time = static_cast<GstClockTime>(element->base_time);
  const bool is_monotonic = monotonic_clock_ && element->clock == monotonic_clock_.get();
  GST_OBJECT_UNLOCK(element);
  if (is_monotonic) return static_cast<int64_t>(base_time);

  Ref<GstClock> clock(gst_element_get_clock(element));
  if (!clock) return std::nullopt;
  // A clock whose reading lies between two of CLOCK_MONOTONIC is that clock, and the mapping is
  // exact. For any other, the middle of the two readings gives the offset.
  constexpr uint64_t kLongestGap =
      element_time_limits::in_ns(element_time_limits::kLongestClockReading);
  for (int attempt = 0;; ++attempt) {
    const uint64_t before = monotonic_ns();
    const uint64_t theirs = gst_clock_get_time(clock.get());
    const uint64_t after = monotonic_ns();
    if (theirs >= before && theirs <= after) {
      // Only a system clock is remembered, because any other kind may drift away later.
      if (G_OBJECT_TYPE(clock.get()) == GST_TYPE_SYSTEM_CLOCK) monotonic_clock_ = std::move(clock);
      return static_cast<int64_t>(base_time);
    }
    if (after - before < kLongestGap || attempt == 2) {
      return static_cast<int64_t>(base_time + before + ((after - before) / 2) - theirs);
    }
  }
}

}  // namespace cudaipc::gst
