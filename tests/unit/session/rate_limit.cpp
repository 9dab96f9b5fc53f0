#include "session/rate_limit.hpp"

#include "support.hpp"

namespace cudaipc::test {
namespace {

uint64_t admitted_of(uint64_t frames, uint64_t frames_a_second, uint64_t interval) {
  RateLimit limit(interval);
  uint64_t admitted = 0;
  for (uint64_t frame = 0; frame < frames; ++frame) {
    if (limit.admits(frame * 1'000'000'000 / frames_a_second)) ++admitted;
  }
  return admitted;
}

}  // namespace

TEST_CASE("max-rate admits the rate that was asked for, however the timestamps are rounded") {
  for (const uint64_t source : {24, 25, 30, 60, 144, 1000}) {
    for (const uint64_t wanted : {1, 7, 10, 15, 24, 30, 60}) {
      CAPTURE(source);
      CAPTURE(wanted);
      const uint64_t admitted = admitted_of(source * 20, source, 1'000'000'000 / wanted);
      CHECK(admitted + 1 >= std::min(source, wanted) * 20);
      CHECK(admitted <= (std::min(source, wanted) * 20) + 1);
    }
  }
  CHECK(admitted_of(100, 1000, 0) == 100);
}

TEST_CASE("max-rate makes no burst after a pause, and goes on after a jump back") {
  RateLimit limit(1000);
  CHECK(limit.admits(5000));
  CHECK(limit.admits(900'000));
  CHECK_FALSE(limit.admits(900'100));
  CHECK(limit.admits(0));
  CHECK_FALSE(limit.admits(100));
  CHECK(limit.admits(1000));
}

}  // namespace cudaipc::test
