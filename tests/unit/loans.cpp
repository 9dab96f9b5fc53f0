// The loan rules, the shared queue that carries them, and max-rate.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <thread>

#include "session/producer/loan_ledger.hpp"
#include "session/rate_limit.hpp"
#include "support.hpp"
#include "transport/shared_queue.hpp"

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

struct Queues {
  SharedQueue::Shape shape = SharedQueue::Shape::for_consumer(3, 8);
  Fd memfd = make_sealed_memfd("queue", shape.total_bytes());
  SharedQueue producer{memfd, shape};
  SharedQueue consumer{memfd, shape};
  Mapping bare{memfd, shape.total_bytes(), Mapping::Access::ReadWrite};

  [[nodiscard]] uint64_t& word_at(uint64_t offset) const {
    return *reinterpret_cast<uint64_t*>(bare.data() + offset);
  }
};

// A record of varying size, every word of which is its number.
std::vector<uint64_t> record_of(uint64_t number) {
  std::vector<uint64_t> words(16 + (number * 37 % 300), number);
  return words;
}

// A producer and a consumer on threads of their own.
class Race {
 public:
  static constexpr uint64_t kFrames = 20000;

  explicit Race(Delivery delivery)
      : ledger(delivery, 3, 8, [this](uint64_t begin, uint64_t end) {
          return queues_.producer.take_back(begin, end);
        }) {
    std::thread consumer([this] { consume(); });
    for (uint64_t number = 0; number < kFrames; ++number) {
      while (collect(), delivery == Delivery::Lossless && !ledger.has_room()) {
        std::this_thread::yield();
      }
      publish(number);
      if (number % 7 == 0) std::this_thread::yield();
    }
    consumer.join();
    collect();
  }

  LoanLedger ledger;
  uint64_t received = 0;
  uint64_t spoilt = 0;  // Torn, out of order, or let go of while they were held.
  uint64_t unknown_releases = 0;

 private:
  void collect() {
    const uint64_t taken = queues_.producer.taken_position();
    while (const auto loan = queues_.producer.next_release()) {
      if (!ledger.release(*loan)) ++unknown_releases;
    }
    ledger.taken_through(taken);
  }

  void publish(uint64_t number) {
    ledger.offer(FrameRef(&frame_, [this, number](auto*) { let_go_[number] = true; }));
    const uint64_t begin = queues_.producer.write_position();
    const auto words = record_of(number);
    queues_.producer.push(std::as_bytes(std::span(words)));
    ledger.post(begin, queues_.producer.write_position());
  }

  void consume() {
    Bytes record;
    for (uint64_t next = 0; next < kFrames;) {
      const auto loan = queues_.consumer.take(record);
      if (!loan) {
        std::this_thread::yield();
        continue;
      }
      uint64_t number = 0;
      std::memcpy(&number, record.data(), sizeof number);
      const auto words = record_of(number);
      if (++received % 5 == 0) std::this_thread::yield();
      if (number < next || !std::ranges::equal(record, std::as_bytes(std::span(words))) ||
          let_go_.at(number)) {
        ++spoilt;
      }
      next = number + 1;
      queues_.consumer.release(*loan);
    }
  }

  Queues queues_;
  PublishedFrame frame_;
  std::vector<std::atomic<bool>> let_go_ = std::vector<std::atomic<bool>>(kFrames);
};

uint64_t admitted_of(uint64_t frames, uint64_t frames_a_second, uint64_t interval) {
  RateLimit limit(interval);
  uint64_t admitted = 0;
  for (uint64_t frame = 0; frame < frames; ++frame) {
    if (limit.admits(frame * 1'000'000'000 / frames_a_second)) ++admitted;
  }
  return admitted;
}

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

TEST_CASE("when both ends race for a record, exactly one of them gets it") {
  for (const Delivery delivery : {Delivery::Latest, Delivery::Lossless}) {
    const Race race(delivery);
    CHECK(race.spoilt == 0);
    CHECK(race.unknown_releases == 0);
    CHECK(race.ledger.held().empty());
    CHECK(race.ledger.sent() == race.received);
    CHECK(race.received + race.ledger.dropped() == Race::kFrames);
    if (delivery == Delivery::Lossless) CHECK(race.received == Race::kFrames);
  }
}

TEST_CASE("each side is woken once for each time that it went to sleep") {
  Queues queues;
  CHECK_FALSE(queues.producer.consumer_needs_waking());
  queues.consumer.consumer_will_sleep();
  CHECK_FALSE(queues.consumer.producer_needs_waking());
  CHECK(queues.producer.consumer_needs_waking());
  CHECK_FALSE(queues.producer.consumer_needs_waking());
  queues.producer.producer_will_sleep();
  CHECK(queues.consumer.producer_needs_waking());
  CHECK_FALSE(queues.consumer.producer_needs_waking());
}

TEST_CASE("the queue's words lie where the protocol says") {
  Queues queues;
  Bytes record(5, std::byte{7});
  queues.producer.push(record);
  queues.producer.push(record);
  queues.consumer.release(queues.consumer.take(record).value());
  queues.consumer.consumer_will_sleep();
  const uint64_t records = 512 + (8 * queues.shape.release_slots);
  const std::map<uint64_t, uint64_t> words{{0, 32},  {64, 16},  {128, 1},     {192, 1},
                                           {256, 0}, {512, 16}, {records, 5}, {records + 16, 5}};
  for (const auto& word : words) CHECK(queues.word_at(word.first) == word.second);
  CHECK(queues.word_at(records + 8) == 0x0707070707);
}

TEST_CASE("impossible numbers in the queue are refused") {
  Queues queues;
  Bytes record(64);
  queues.producer.push(record);
  for (const uint64_t size : {uint64_t{0}, uint64_t{65}, uint64_t{8193}, UINT64_MAX}) {
    queues.word_at(queues.shape.total_bytes() - queues.shape.record_bytes) = size;
    CHECK(error_of([&] { queues.consumer.take(record); }) == Errc::Protocol);
  }
  queues.word_at(128) = queues.shape.release_slots + 1;
  CHECK(error_of([&] { queues.producer.next_release(); }) == Errc::Protocol);
  for (const SharedQueue::Shape shape :
       {SharedQueue::Shape{0, 1}, {32769, 1}, {32768, 0}, {32768, 3}, {65536, 512}}) {
    CHECK(error_of([&] { SharedQueue(queues.memfd, shape); }) == Errc::Protocol);
  }
}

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
