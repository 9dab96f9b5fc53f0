#include "cudaipc/sink/frame_schedule.hpp"

#include "support.hpp"

namespace cudaipc::gst {
namespace {

using SinkTiming = FrameSchedule::SinkTiming;
using Upstream = FrameSchedule::Upstream;

constexpr uint64_t kMs = 1'000'000;
constexpr uint64_t kSecond = 1000 * kMs;
constexpr uint64_t kFrame = 40 * kMs;
constexpr int64_t kOrigin = 1000 * kSecond;
constexpr SinkTiming kSyncing{.latency = 20 * kMs};
constexpr SinkTiming kNotSyncing{.syncs = false};

FrameSchedule after_wait(uint64_t wait, const SinkTiming& sink, Upstream upstream) {
  FrameSchedule schedule;
  schedule.start_from(0, wait + sink.latency, sink, upstream);
  return schedule;
}

TEST_CASE("without a wait, a frame is due at its running time plus the latency") {
  const FrameSchedule schedule;
  CHECK(schedule.send_time(kSecond, kSyncing) == kSecond + (20 * kMs));
  CHECK(schedule.clock_time(kSecond, kOrigin, kSyncing) == kOrigin + kSecond + (20 * kMs));
}

TEST_CASE("ts-offset moves both times, and render-delay only that of sending") {
  const FrameSchedule schedule;
  for (const int64_t offset : {-300'000'000, 300'000'000}) {
    const SinkTiming sink{.latency = 50 * kMs, .ts_offset = offset, .render_delay = 30 * kMs};
    CHECK(schedule.send_time(kSecond, sink) == kSecond + offset + (20 * kMs));
    CHECK(schedule.clock_time(kSecond, kOrigin, sink) == kOrigin + kSecond + offset + (50 * kMs));
  }
}

TEST_CASE("no ts-offset makes a time wrap around") {
  const FrameSchedule schedule;
  CHECK(schedule.send_time(kSecond, {.ts_offset = INT64_MIN, .render_delay = kMs}) == 0);
  CHECK(schedule.clock_time(kSecond, kOrigin, {.ts_offset = INT64_MIN}) == 0);
  CHECK(schedule.send_time(kSecond, {.ts_offset = INT64_MAX}) == INT64_MAX);
  CHECK(schedule.clock_time(kSecond, kOrigin, {.ts_offset = INT64_MAX}) == INT64_MAX);
}

TEST_CASE("the time that ts-offset accounts for is no part of the delay") {
  CHECK(after_wait(3 * kSecond, {.ts_offset = 1'000'000'000}, Upstream::Live).delay() ==
        2 * kSecond);
  CHECK(after_wait(3 * kSecond, {.ts_offset = -1'000'000'000}, Upstream::Live).delay() ==
        3 * kSecond);
}

TEST_CASE("a wait for consumers delays the stream until a flush") {
  FrameSchedule schedule = after_wait(3 * kSecond, kSyncing, Upstream::Other);
  CHECK(schedule.delay() == 3 * kSecond);
  CHECK(schedule.clock_time(0, kOrigin, kSyncing) == kOrigin + (3 * kSecond) + (20 * kMs));
  schedule.reset();
  CHECK(schedule.send_time(0, kSyncing) == 20 * kMs);
}

TEST_CASE("a frame that is not late, or a sink without a clock, causes no delay") {
  FrameSchedule schedule;
  schedule.start_from(kSecond, kSecond, kSyncing, Upstream::Seekable);
  CHECK(schedule.delay() == 0);
  schedule.start_from(0, std::nullopt, kSyncing, Upstream::Seekable);
  CHECK(schedule.delay() == 0);
}

TEST_CASE("a sink that does not sync delays only a file") {
  CHECK(after_wait(kSecond, kNotSyncing, Upstream::Seekable).delay() == kSecond);
  CHECK(after_wait(kSecond, kNotSyncing, Upstream::Live).delay() == 0);
  CHECK(after_wait(kSecond, kNotSyncing, Upstream::Other).delay() == 0);
}

TEST_CASE("a camera's queued frames keep the delay, and its fresh frames lose it") {
  FrameSchedule schedule = after_wait(3 * kSecond, kSyncing, Upstream::Live);
  schedule.advance(kFrame, false, 3 * kSecond, kSyncing);
  CHECK(schedule.delay() == 3 * kSecond);
  schedule.advance(3 * kSecond, false, 3 * kSecond, kSyncing);
  CHECK(schedule.delay() == 0);
}

TEST_CASE("a discontinuity ends a file's delay only before a sink that does not sync") {
  for (const SinkTiming& sink : {kSyncing, kNotSyncing}) {
    FrameSchedule schedule = after_wait(3 * kSecond, sink, Upstream::Seekable);
    schedule.advance(3 * kSecond, true, 3 * kSecond, sink);
    CHECK(schedule.delay() == (sink.syncs ? 3 * kSecond : 0));
  }
}

TEST_CASE("the first frame is due as the wait ends, and a file keeps its pace from there") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    test::Dice dice(seed);
    const SinkTiming sink{.latency = kSecond + dice.below(kSecond),
                          .ts_offset = static_cast<int64_t>(dice.below(kSecond)),
                          .render_delay = dice.below(kSecond)};
    const uint64_t first = dice.below(100 * kSecond);
    const uint64_t end_of_wait = first + (3 * kSecond) + dice.below(100 * kSecond);
    FrameSchedule schedule;
    schedule.start_from(first, end_of_wait, sink, Upstream::Seekable);
    for (uint64_t time = first; time < first + (5 * kSecond); time += dice.below(10 * kFrame)) {
      schedule.advance(time, dice.below(4) == 0, end_of_wait + dice.below(kSecond), sink);
      REQUIRE(schedule.send_time(time, sink) == end_of_wait + (time - first));
    }
  }
}

TEST_CASE("the delay never grows, and shrinks no further than makes a frame due now") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    test::Dice dice(seed);
    const SinkTiming sink{.latency = dice.below(kSecond), .syncs = dice.below(2) == 0};
    uint64_t now = dice.below(20 * kSecond);
    FrameSchedule schedule = after_wait(now, sink, static_cast<Upstream>(dice.below(3)));
    uint64_t time = 0;
    for (int frame = 0; frame < 100; ++frame) {
      time += dice.below(8) == 0 ? dice.below(2 * kSecond) : kFrame;
      now += dice.below(2 * kFrame);
      const uint64_t before = schedule.delay();
      schedule.advance(time, dice.below(8) == 0, now, sink);
      REQUIRE(schedule.delay() <= before);
      if (schedule.delay() < before) REQUIRE(schedule.send_time(time, sink) >= now);
    }
  }
}

}  // namespace
}  // namespace cudaipc::gst
