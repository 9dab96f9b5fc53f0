#include "cudaipc/src/producer_clock.hpp"

#include <algorithm>

#include "cudaipc/common/element_time_limits.hpp"
#include "format/frame_info.hpp"

namespace cudaipc::gst {

uint64_t ProducerClock::translate(uint64_t clock_time, uint64_t now) {
  using namespace element_time_limits;
  constexpr uint64_t kSameClock = in_ns(kSameClockTolerance);
  if (clock_time == kNone) return kNone;
  ++frames_;
  // A clock that is behind looks like a producer that will catch up, whose later frames must not be
  // put into the future. So only the first is moved, and TimestampMapper has the others follow it.
  if (frames_ == 1 && clock_time < now - std::min(now, kSameClock)) return now;
  // The first frame may have waited at its producer for any time, so the second counts too. A later
  // frame that is far ahead comes from a producer that runs faster than the clock.
  const uint64_t tolerance = lead_ == 0 ? kSameClock : in_ns(kClockEstimateTolerance);
  const auto moved = [&] { return clock_time - std::min(clock_time, lead_); };
  if (frames_ <= 2 && moved() > now + tolerance) lead_ = clock_time - now;
  return moved();
}

}  // namespace cudaipc::gst
