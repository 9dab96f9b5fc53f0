#include "cudaipc/src/timestamp_mapper.hpp"

#include "support.hpp"

namespace cudaipc::gst {
namespace {

constexpr uint64_t kMs = 1'000'000;
constexpr uint64_t kSecond = 1000 * kMs;
constexpr uint64_t kFrame = 40 * kMs;
constexpr uint64_t kStart = 1000 * kSecond;

// A consumer's pipeline on the monotonic clock, which began to play at kStart.
struct Pipeline {
  explicit Pipeline(Delivery delivery = Delivery::Latest) : mapper(delivery) {}

  uint64_t stamp(uint64_t clock_time, uint64_t duration = kFrame, bool after_drop = false) {
    return mapper.next({clock_time, duration, after_drop},
                       {now, static_cast<int64_t>(base_time), base_time});
  }

  void pause(uint64_t length) {
    now += length;
    base_time += length;
  }

  [[nodiscard]] uint64_t running_time() const { return now - base_time; }

  TimestampMapper mapper;
  uint64_t now = kStart;
  uint64_t base_time = kStart;
};

TEST_CASE("a frame keeps its instant, and one without an instant is due now") {
  Pipeline pipeline;
  CHECK(pipeline.stamp(kStart + (7 * kMs)) == 7 * kMs);
  CHECK(pipeline.mapper.has_just_begun());
  pipeline.now += kSecond;
  CHECK(pipeline.stamp(kNone) == kSecond);
  CHECK_FALSE(pipeline.mapper.has_just_begun());
}

TEST_CASE("frames from before the pipeline start at zero and keep their distances") {
  Pipeline pipeline(Delivery::Lossless);
  const uint64_t first = kStart - (100 * kSecond);
  CHECK(pipeline.stamp(first) == 0);
  CHECK(pipeline.stamp(first + kFrame) == kFrame);
  CHECK(pipeline.stamp(first + (4 * kFrame)) == 4 * kFrame);
  SUBCASE("but no gap of over a second") {
    CHECK(pipeline.stamp(first + (50 * kSecond)) == (4 * kFrame) + kSecond);
  }
}

TEST_CASE("the age of a first frame leaves no gap after it") {
  Pipeline pipeline;
  pipeline.stamp(kStart - (100 * kSecond));
  CHECK(pipeline.stamp(kStart - kSecond) == kFrame + 1000);
}

TEST_CASE("a frame whose time goes back follows by its duration, if that is credible") {
  Pipeline pipeline;
  pipeline.stamp(kStart + kSecond);
  CHECK(pipeline.stamp(kStart) == kSecond + kFrame);
  CHECK(pipeline.stamp(kStart, kNone) == kSecond + kFrame + kMs);
  CHECK(pipeline.stamp(kStart, 3600 * kSecond) == kSecond + kFrame + (2 * kMs));
}

TEST_CASE("an overdue frame after a drop is not put into the future") {
  Pipeline pipeline;
  const uint64_t first = kStart - (100 * kSecond);
  pipeline.stamp(first);
  pipeline.stamp(first + kFrame);
  pipeline.now += 100 * kMs;
  CHECK(pipeline.stamp(first + (20 * kFrame), kFrame, true) == 100 * kMs);
}

TEST_CASE("after a pause, a latest consumer hurries its frames and a lossless one does not") {
  for (const Delivery delivery : {Delivery::Latest, Delivery::Lossless}) {
    Pipeline pipeline(delivery);
    pipeline.now += kSecond;
    pipeline.stamp(kStart + kSecond);
    pipeline.pause(2 * kSecond);
    CHECK(pipeline.stamp(kStart + kSecond + kFrame) ==
          kSecond + (delivery == Delivery::Latest ? kMs : kFrame));
  }
}

TEST_CASE("timestamps start again with the running time") {
  Pipeline pipeline;
  pipeline.now += 10 * kSecond;
  pipeline.stamp(pipeline.now);
  pipeline.base_time = pipeline.now;
  CHECK(pipeline.stamp(pipeline.now + kFrame) == kFrame);
  CHECK(pipeline.mapper.has_just_begun());
}

TEST_CASE("without a clock, timestamps rise from zero by the frames' distances") {
  TimestampMapper mapper(Delivery::Latest);
  CHECK(mapper.next({kStart, kFrame, false}, {kStart, std::nullopt, 0}) == 0);
  CHECK(mapper.next({kStart + kFrame, kFrame, false}, {kStart, std::nullopt, 0}) == kFrame);
}

TEST_CASE("timestamps rise, and none is before its frame's instant, whatever the producer sends") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    test::Dice dice(seed);
    Pipeline pipeline(seed % 2 == 0 ? Delivery::Latest : Delivery::Lossless);
    std::optional<uint64_t> last;
    for (int frame = 0; frame < 100; ++frame) {
      pipeline.now += dice.below(100 * kMs);
      if (dice.below(10) == 0) pipeline.pause(dice.below(10 * kSecond));
      const uint64_t instant = pipeline.now + kSecond - dice.below(20 * kSecond);
      const uint64_t duration = dice.below(4) == 0 ? kNone : dice.below(2 * kFrame);
      const uint64_t timestamp = pipeline.stamp(instant, duration, dice.below(5) == 0);
      REQUIRE((!last || timestamp > *last));
      REQUIRE(pipeline.base_time + timestamp >= instant);
      last = timestamp;
    }
  }
}

TEST_CASE("a latest consumer of a camera returns to the camera's times after any pause") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    test::Dice dice(seed);
    Pipeline pipeline;
    const auto next_live_frame = [&] { return pipeline.stamp(pipeline.now += kFrame); };
    for (int pause = 0; pause < 5; ++pause) {
      next_live_frame();
      const uint64_t missed = 1 + dice.below(500);
      const uint64_t queued = std::min(missed, 1 + dice.below(100));
      pipeline.pause(missed * kFrame);
      for (uint64_t age = queued; age-- > 0;) {
        pipeline.stamp(pipeline.now - (age * kFrame), kFrame, age + 1 == queued && queued < missed);
      }
      // The hurried frames took a millisecond each, which three frames make up for.
      for (int frame = 0; frame < 3; ++frame) next_live_frame();
      const uint64_t timestamp = next_live_frame();
      REQUIRE(timestamp == pipeline.running_time());
    }
  }
}

}  // namespace
}  // namespace cudaipc::gst
