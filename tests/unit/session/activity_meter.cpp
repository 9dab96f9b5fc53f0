#include "session/producer/activity_meter.hpp"

#include "support.hpp"

namespace cudaipc::test {

using namespace std::chrono_literals;

TEST_CASE("the rate follows a change of pace, and is 0 once frames are overdue") {
  ActivityMeter meter;
  Deadline now{1h};
  CHECK_FALSE(meter.read(now));
  meter.on_frame(now);
  CHECK(meter.read(now).value().rate == 0);
  for (const auto interval : {40ms, 10ms, 5000ms}) {
    for (int frame = 0; frame < 300; ++frame) meter.on_frame(now += interval);
    const Activity activity = meter.read(now + interval).value();
    CHECK(activity.rate == doctest::Approx(1000.0 / static_cast<double>(interval.count())));
    CHECK(std::cmp_equal(activity.frame_age, std::chrono::nanoseconds(interval).count()));
    CHECK(meter.read(now + 3 * interval + 1s).value().rate == 0);
  }
}

}  // namespace cudaipc::test
