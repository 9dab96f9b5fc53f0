#include "cudaipc/src/producer_clock.hpp"

#include "cudaipc/src/timestamp_mapper.hpp"
#include "support.hpp"

namespace cudaipc::gst {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint64_t kFrame = kSecond / 25;
constexpr uint64_t kNow = 10'000 * kSecond;

TEST_CASE("a stream that starts near now is left alone, however far it runs ahead") {
  ProducerClock clock;
  CHECK(clock.translate(kNone, kNow) == kNone);
  for (uint64_t time = kNow - kSecond; time < kNow + (100 * kSecond); time += kSecond) {
    REQUIRE(clock.translate(time, kNow) == time);
  }
}

TEST_CASE("a stream that starts far ahead starts now, and keeps its frames' distances") {
  ProducerClock clock;
  for (uint64_t time = kNow; time < kNow + (100 * kSecond); time += kFrame) {
    REQUIRE(clock.translate(time + (60 * kSecond), kNow) == time);
  }
  CHECK(clock.translate(kNone, kNow) == kNone);
  CHECK(clock.translate(kSecond, kNow) == 0);
}

TEST_CASE("a producer that catches up is never put into the future") {
  ProducerClock clock;
  CHECK(clock.translate(kNow - (60 * kSecond), kNow) == kNow);
  for (uint64_t time = kNow - (59 * kSecond); time <= kNow; time += kSecond) {
    REQUIRE(clock.translate(time, kNow) == time);
  }
}

TEST_CASE("a camera on any other clock is on time, however old its first frame is") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    test::Dice dice(seed);
    const uint64_t distance = (6 * kSecond) + dice.below(100 * kSecond);
    const uint64_t start = seed % 2 == 0 ? kNow + distance : kNow - distance;
    const uint64_t origin = kNow - dice.below(10 * kSecond);
    const uint64_t age = seed % 4 < 2 ? kFrame : dice.below(200 * kSecond);
    ProducerClock clock;
    TimestampMapper mapper(Delivery::Latest);
    const auto timestamp = [&](uint64_t time, uint64_t now) {
      return mapper.next({clock.translate(time, now), kFrame}, {now, origin, origin});
    };
    // A first frame that fits our clock by chance keeps its own time.
    if (start - age >= kNow - (5 * kSecond) && start - age <= kNow + (5 * kSecond)) continue;
    REQUIRE(origin + timestamp(start - age, kNow) == kNow);
    for (uint64_t elapsed = kFrame; elapsed < 2 * kSecond; elapsed += kFrame) {
      const uint64_t shown = origin + timestamp(start + elapsed, kNow + elapsed);
      REQUIRE(shown >= kNow + elapsed);
      REQUIRE(shown <= kNow + elapsed + (kSecond / 10));
    }
  }
}

}  // namespace
}  // namespace cudaipc::gst
