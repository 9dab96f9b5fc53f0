#include "session/producer/loan_ledger.hpp"

#include <algorithm>
#include <map>

#include "support.hpp"

namespace cudaipc::test {
namespace {

// Follows each frame on its own, and knows what the consumer has done before the ledger does.
class LoanModel {
 public:
  LoanModel(Delivery delivery, uint32_t queue_limit)
      : delivery_(delivery),
        queue_limit_(queue_limit),
        ledger_(delivery, queue_limit, 4, [this](uint64_t begin, uint64_t) {
          if (fates_.at(begin) == Fate::Posted) fates_[begin] = Fate::Dropped;
          return fates_[begin] == Fate::Dropped;
        }) {}

  void step(Dice& dice) {
    const uint64_t choice = dice.below(16);
    if (choice < 5) offer();
    if (choice >= 4 && choice < 9) post();
    if (choice >= 9 && choice < 12) take();
    if (choice == 12) ledger_.taken_through(taken_);
    if (choice > 12 && !fates_.empty()) release(fates_.size() - 1 - dice.below(recent()));
    check();
  }

  void finish() {
    while (ledger_.next_waiting() != nullptr) post();
    while (count(Fate::Posted) > 0) take();
    ledger_.taken_through(taken_);
    CHECK(ledger_.queued() == 0);
    CHECK(ledger_.sent() == count(Fate::Held) + count(Fate::Released));
    CHECK(ledger_.sent() + ledger_.dropped() == fates_.size());
    CHECK(ledger_.holds_too_many() == (count(Fate::Held) > 4));
    CHECK(fates_.back() != Fate::Dropped);
    if (delivery_ == Delivery::Lossless) CHECK(ledger_.dropped() == 0);
    CHECK(ledger_.abandon_held().size() == count(Fate::Held));
    CHECK(std::ranges::all_of(frames_, [](const auto& frame) { return frame.expired(); }));
  }

 private:
  enum class Fate : uint8_t { Waiting, Posted, Held, Released, Dropped };

  [[nodiscard]] size_t recent() const { return std::min<size_t>(fates_.size(), 12); }
  [[nodiscard]] size_t count(Fate fate) const { return std::ranges::count(fates_, fate); }

  void offer() {
    if (delivery_ == Delivery::Lossless && !ledger_.has_room()) return;
    auto frame = std::make_shared<PublishedFrame>();
    frames_.push_back(frame);
    fates_.push_back(Fate::Waiting);
    ledger_.offer(std::move(frame));
    // With no posted frame left to take back, the oldest waiting one goes.
    if (count(Fate::Waiting) > queue_limit_)
      *std::ranges::find(fates_, Fate::Waiting) = Fate::Dropped;
  }

  // Frame n lies from position n to n + 1.
  void post() {
    const auto oldest = std::ranges::find(fates_, Fate::Waiting);
    REQUIRE((ledger_.next_waiting() != nullptr) == (oldest != fates_.end()));
    if (oldest == fates_.end()) return;
    const uint64_t number = oldest - fates_.begin();
    REQUIRE(ledger_.next_waiting()->sequence == number);
    *oldest = Fate::Posted;
    ledger_.post(number, number + 1);
  }

  void take() {
    const auto oldest = std::ranges::find(fates_, Fate::Posted);
    if (oldest == fates_.end()) return;
    *oldest = Fate::Held;
    taken_ = oldest - fates_.begin() + 1;
  }

  void release(uint64_t number) {
    if (number >= taken_) return;  // A release also says that the frame was taken.
    REQUIRE(ledger_.release(number + 1) == (fates_[number] == Fate::Held));
    if (fates_[number] == Fate::Held) fates_[number] = Fate::Released;
  }

  void check() const {
    REQUIRE(ledger_.queued() <= queue_limit_);
    REQUIRE(ledger_.dropped() == count(Fate::Dropped));
    REQUIRE(ledger_.sent() + ledger_.dropped() + ledger_.queued() == ledger_.offered());
    // A frame's slot is reused when its last reference goes: never early, and never late.
    REQUIRE(std::ranges::equal(frames_, fates_, [](const auto& frame, Fate fate) {
      return frame.expired() == (fate == Fate::Released || fate == Fate::Dropped);
    }));
  }

  Delivery delivery_;
  uint32_t queue_limit_;
  LoanLedger ledger_;
  std::vector<Fate> fates_;
  std::vector<std::weak_ptr<PublishedFrame>> frames_;
  uint64_t taken_ = 0;
};

}  // namespace

TEST_CASE("a frame is kept exactly while the consumer may read it, and is counted once") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    LoanModel model(seed % 2 == 0 ? Delivery::Latest : Delivery::Lossless, 1 + dice.below(5));
    for (int step = 0; step < 200; ++step) model.step(dice);
    model.finish();
  }
}

TEST_CASE("leaving is no loss, and a frame that was taken meanwhile stays on loan") {
  LoanLedger ledger(Delivery::Lossless, 4, 4, [](uint64_t begin, uint64_t) { return begin > 0; });
  for (int frame = 0; frame < 3; ++frame) ledger.offer(std::make_shared<PublishedFrame>());
  ledger.post(0, 1);
  ledger.post(1, 2);
  ledger.withdraw();
  CHECK(ledger.queued() == 0);
  CHECK(ledger.dropped() == 0);
  CHECK_FALSE(ledger.release(2));
  CHECK(ledger.release(1));
}

}  // namespace cudaipc::test
