// The parts of a producer that decide, each with the time as an argument.
#include "base/limits.hpp"
#include "session/producer/close_grace.hpp"
#include "session/producer/early_wake.hpp"
#include "session/producer/flow_control.hpp"
#include "session/producer/history.hpp"
#include "session/producer/late_join_state.hpp"
#include "session/producer/memory_budget.hpp"
#include "session/producer/publish_queue.hpp"
#include "support.hpp"

namespace cudaipc::test {
namespace {

using namespace std::chrono_literals;

constexpr Deadline kStart{1h};

std::shared_ptr<PublishedFrame> frame_at(uint64_t index) {
  auto frame = std::make_shared<PublishedFrame>();
  frame->info.index = index;
  return frame;
}

}  // namespace

TEST_CASE("a history keeps its newest frames, and lets go of those that it evicts") {
  History history(2, "\"test\"");
  auto oldest = frame_at(0);
  history.append(oldest);
  history.append(frame_at(1));
  CHECK(oldest.use_count() == 2);
  history.append(frame_at(2));
  CHECK(oldest.use_count() == 1);
  CHECK(history.range().first == 1);
  CHECK(history.evict_oldest());
  CHECK(history.evict_oldest());
  CHECK_FALSE(history.evict_oldest());
  CHECK(history.range().first == 3);
  CHECK(history.range().count == 3);

  History none(0, "\"test\"");
  none.append(frame_at(0));
  CHECK(none.size() == 0);
  CHECK(none.count() == 1);
}

TEST_CASE("nothing leaves the publish queue before an earlier frame is written") {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    PublishQueue queue;
    std::vector<FrameRef> unwritten;
    uint32_t pushed = 0;
    uint32_t popped = 0;
    for (int step = 0; step < 200 || !unwritten.empty(); ++step) {
      if (const uint64_t choice = step < 200 ? dice.below(3) : 2; choice == 0) {
        queue.push(unwritten.emplace_back(frame_at(pushed++)), false);
      } else if (choice == 1) {
        queue.push(Event{pushed++, {}, {}}, true);
      } else if (!unwritten.empty()) {
        const auto frame = unwritten.begin() + static_cast<ptrdiff_t>(dice.below(unwritten.size()));
        REQUIRE(queue.contains(**frame));
        queue.mark_written(**frame);
        unwritten.erase(frame);
      }
      while (const auto item = queue.pop_ready()) {
        const auto* frame = std::get_if<FrameRef>(&*item);
        REQUIRE((frame != nullptr ? (*frame)->info.index : std::get<Event>(*item).type) ==
                popped++);
      }
      REQUIRE(popped == (unwritten.empty() ? pushed : unwritten.front()->info.index));
    }
    CHECK(queue.empty());
  }
}

TEST_CASE("a late joiner gets the newest event of each key, in the keys' first order") {
  LateJoinState state;
  const auto message = [](size_t size) { return std::make_shared<const Bytes>(size); };
  for (size_t key = 0; key < limits::kStickyEvents; ++key) {
    REQUIRE(state.keep_event((key == 0 ? "global:" : "stream:") + std::to_string(key), message(1)));
  }
  CHECK_FALSE(state.keep_event("one too many", message(1)));
  CHECK(state.keep_event("global:0", message(2)));
  CHECK(state.events().front().message->size() == 2);
  state.forget_events("stream:");
  CHECK(state.events().size() == 1);
}

TEST_CASE("a deferred frame takes the place of the newest, and is handed out once") {
  LateJoinState state;
  state.set_newest(frame_at(0));
  CHECK_FALSE(state.defer({frame_at(1), nullptr}));
  CHECK_FALSE(state.newest());
  CHECK(state.defer({frame_at(2), nullptr})->frame->info.index == 1);
  CHECK(state.has_frame());
  CHECK(state.take_deferred()->frame->info.index == 2);
  CHECK_FALSE(state.has_frame());
}

TEST_CASE("a lossless consumer has max-stall-ms from its last progress") {
  using enum FlowControl::Verdict;
  using enum FlowControl::Goal;
  const FlowControl flow(100);
  std::optional<FlowControl::Stall> stall;
  CHECK(flow.judge(Room, {false, 1, 0}, stall, kStart) == Wait);
  CHECK(stall->expires == kStart + 100ms);
  CHECK(flow.judge(Room, {false, 2, 0}, stall, kStart + 99ms) == Wait);
  CHECK(flow.judge(Room, {false, 2, 0}, stall, kStart + 198ms) == Wait);
  // A release makes no room, but counts at the end of the stream.
  CHECK(flow.judge(Room, {false, 2, 1}, stall, kStart + 199ms) == Evict);
  CHECK(flow.judge(Delivery, {false, 2, 1, true}, stall, kStart + 199ms) == Wait);
  CHECK(flow.judge(Delivery, {false, 2, 1, true}, stall, kStart + 299ms) == Evict);
  CHECK(flow.judge(Delivery, {false, 2, 1, false}, stall, kStart + 299ms) == Proceed);
  CHECK(flow.judge(Room, {true, 2, 1}, stall, kStart + 300ms) == Proceed);
  CHECK(flow.judge(Room, {false, 2, 1}, stall, kStart + 300ms) == Wait);

  stall.reset();
  CHECK(FlowControl(-1).judge(Room, {}, stall, kStart) == Wait);
  CHECK(FlowControl(-1).judge(Room, {}, stall, kStart + 1000h) == Wait);
  stall.reset();
  CHECK(FlowControl(0).judge(Room, {}, stall, kStart) == Evict);
  CHECK(FlowControl(0).judge(Delivery, {false, 0, 0, true}, stall, kStart) == Proceed);
}

TEST_CASE("the wait for a handshake runs from its first call, however often it is repeated") {
  FlowControl flow(100);
  CHECK(flow.handshake_deadline(kStart) == kStart + 100ms);
  CHECK(flow.handshake_deadline(kStart + 90ms) == kStart + 100ms);
}

TEST_CASE("a full budget evicts its largest holder after the documented time") {
  using enum MemoryBudget::Verdict;
  struct Case {
    MemoryBudget::LargestHolder holder;
    Clock::duration timeout;
    MemoryBudget::Verdict verdict;
  };
  for (const Case& each :
       {Case{{3, true}, 700ms, Evict}, Case{{3, false}, 250ms, Evict}, Case{{2, true}, 5s, Evict},
        Case{{1, false}, 5s, Evict}, Case{{0, false}, 5s, Fail}}) {
    MemoryBudget budget(1, 700);
    CHECK(budget.judge(each.holder, 1, kStart - 1min) == Wait);
    CHECK(budget.judge(each.holder, 2, kStart) == Wait);
    CHECK(budget.judge(each.holder, 2, kStart + each.timeout - 1ns) == Wait);
    CHECK(budget.judge(each.holder, 2, kStart + each.timeout) == each.verdict);
    CHECK(budget.judge(each.holder, 2, kStart + each.timeout) == Wait);
  }
  MemoryBudget patient(1, -1);
  CHECK(patient.judge({3, true}, 1, kStart) == Wait);
  CHECK(patient.judge({3, true}, 1, kStart + 1000h) == Wait);
}

TEST_CASE("a whole stream fits a budget to the byte") {
  CHECK_FALSE(error_of([] { MemoryBudget(1000, 0).require_room_for(10, 100); }));
  CHECK(error_of([] { MemoryBudget(999, 0).require_room_for(10, 100); }) == Errc::OutOfMemory);
  CHECK(error_of([] { MemoryBudget(999, 0).require_room_for(UINT64_MAX, 2); }) ==
        Errc::OutOfMemory);
}

TEST_CASE("consumers are woken early only while frames follow quickly") {
  EarlyWake wake;
  CHECK(wake.consumers_to_wake() == 0);
  wake.on_room(kStart);
  wake.on_announced(kStart + 149us);
  CHECK(wake.consumers_to_wake() == 2);
  wake.on_room(kStart + 1s);
  wake.on_announced(kStart + 1s + 150us);
  CHECK(wake.consumers_to_wake() == 0);
}

TEST_CASE("producers that close together share one grace period, and later ones get their own") {
  CloseGrace grace;
  CHECK_FALSE(grace.spent_since(kStart));
  grace.record_abandoned(kStart, kStart + 500ms);
  for (int producer = 1; producer < 12; ++producer) {
    const Deadline now = kStart + 500ms + (producer * 300ms);
    CHECK(grace.spent_since(now) == kStart);
    grace.record_abandoned(now, now);
  }
  CHECK_FALSE(grace.spent_since(kStart + 1min));
}

}  // namespace cudaipc::test
