#include "batch/alignment.hpp"

#include <algorithm>

#include "support.hpp"

namespace cudaipc::test {
namespace {

using Cameras = std::vector<CameraQueue>;
constexpr std::nullopt_t kNo = std::nullopt;
constexpr AlignmentRule kAny{kNo, true};
constexpr AlignmentRule kWithin5{5, true};
constexpr AlignmentRule kLosslessWithin5{5, false};

bool chooses(const Cameras& cameras, const AlignmentRule& rule, bool is_overdue,
             const std::optional<Choice>& wanted) {
  return choose_frames(cameras, rule, is_overdue) == wanted;
}

TEST_CASE("a batch waits for every awaited camera until it is overdue, and for no other") {
  CHECK(chooses({{{10}, true}, {{}, true}}, kAny, false, kNo));
  CHECK(chooses({{{10}, true}, {{}, true}}, kAny, true, Choice{0, kNo}));
  CHECK(chooses({{{10}, true}, {{}, false}}, kAny, false, Choice{0, kNo}));
  CHECK(chooses({{{10, 20}, true}, {{900}, false}}, kAny, false, Choice{0, 0}));
  CHECK(chooses({{{}, true}, {{}, false}}, kAny, true, kNo));
  CHECK(chooses({}, kAny, true, kNo));
}

TEST_CASE("aligned cameras with different delays give the newest frames that match") {
  CHECK(
      chooses({{{60, 70, 80, 90}, true}, {{41, 51, 61, 71}, true}}, kWithin5, false, Choice{1, 3}));
  CHECK(chooses({{{10}, true}, {{15}, true}}, kWithin5, false, Choice{0, 0}));
  CHECK(chooses({{{10}, true}, {{16}, true}}, kWithin5, false, kNo));
}

TEST_CASE("frames that match nothing go one after another when they are overdue") {
  CHECK(chooses({{{30}, true}, {{10, 20}, true}, {{12}, true}}, kWithin5, true, Choice{kNo, 0, 0}));
  CHECK(chooses({{{0}, true}, {{UINT64_MAX}, true}}, kWithin5, true, Choice{0, kNo}));
}

TEST_CASE("a camera that lags does not keep the others, which have waited longer, from a batch") {
  const Deadline early{};
  const Deadline late = early + std::chrono::seconds(1);
  const Cameras cameras{{{900}, true, early}, {{10}, true, late}, {{897}, true, late}};
  CHECK(chooses(cameras, kWithin5, true, Choice{0, kNo, 0}));
  CHECK(chooses(cameras, kLosslessWithin5, true, Choice{kNo, 0, kNo}));
}

TEST_CASE("a lossless batch passes over no frame, and does not wait for a match that is past") {
  CHECK(chooses({{{10, 20}, true}, {{20}, true}}, kLosslessWithin5, false, Choice{0, kNo}));
}

TEST_CASE("whatever the times, a batch lies within the span, and a full one is never missed") {
  Dice dice(1);
  for (int round = 0; round < 3000; ++round) {
    Cameras cameras(3);
    for (CameraQueue& camera : cameras) {
      camera = {std::vector<uint64_t>(1 + dice.below(4)), true};
      for (uint64_t& time : camera.times) time = dice.below(40);
      // After a restart, a camera's times may also go back.
      if (round % 2 == 0) std::ranges::sort(camera.times);
    }
    const AlignmentRule rule{dice.below(12), dice.below(2) == 0};
    const Choice choice = choose_frames(cameras, rule, true).value();
    std::vector<uint64_t> taken;
    for (size_t i = 0; i < cameras.size(); ++i) {
      if (choice[i]) taken.push_back(cameras[i].times.at(*choice[i]));
      if (!rule.may_drop) REQUIRE(choice[i].value_or(0) == 0);
    }
    REQUIRE(!taken.empty());
    REQUIRE(std::ranges::max(taken) - std::ranges::min(taken) <= rule.span);

    bool has_full_set = false;
    for (const uint64_t a : cameras[0].times) {
      for (const uint64_t b : cameras[1].times) {
        for (const uint64_t c : cameras[2].times) {
          has_full_set |= std::max({a, b, c}) - std::min({a, b, c}) <= rule.span;
        }
      }
    }
    if (round % 2 == 0 && rule.may_drop) REQUIRE((taken.size() == 3) == has_full_set);
  }
}

}  // namespace
}  // namespace cudaipc::test
