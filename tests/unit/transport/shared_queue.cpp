#include "transport/shared_queue.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <thread>

#include "session/producer/loan_ledger.hpp"
#include "support.hpp"

namespace cudaipc::test {
namespace {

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

}  // namespace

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

}  // namespace cudaipc::test
