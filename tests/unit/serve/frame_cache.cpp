#include "serve/frame_cache.hpp"

#include <vector>

#include "memory/slot_pool.hpp"
#include "support.hpp"

namespace cudaipc::test {
namespace {

using Indices = std::vector<uint64_t>;
using Need = FrameCache::Need;

constexpr uint64_t kLength = 1000;

// A cache whose feeder is the test's thread.
struct FedCache {
  explicit FedCache(uint64_t most_ahead = 0) : cache(format, kLength, "'test'", most_ahead) {
    cache.set_listener([this] { ++calls; });
  }

  void decode(uint64_t index) {
    auto frame = std::make_shared<PublishedFrame>();
    frame->format = format;
    frame->slot = pool->acquire(32);
    frame->info.index = index;
    cache.start(index);
    cache.complete(index, Frame(frame));
  }

  Indices decode_missing() {
    Indices decoded;
    while (const auto missing = cache.next_missing()) decode(decoded.emplace_back(missing->index));
    return decoded;
  }

  bool has(uint64_t index) { return cache.request(Indices{index})->take(0).has_value(); }

  FormatRef format = std::make_shared<StreamFormat>(TensorFormat("uint64", {4}));
  std::shared_ptr<SlotPool> pool = SlotPool::make_private(nullptr);
  FrameCache cache;
  unsigned calls = 0;
};

uint64_t index_of(const std::optional<FrameResult>& result) {
  REQUIRE(result);
  return std::get<Frame>(result.value()).info().index;
}

Errc code_of(const std::optional<FrameResult>& result) {
  REQUIRE(result);
  return std::get<Error>(result.value()).code();
}

}  // namespace

TEST_CASE("a cache decodes a frame once for all requests, the awaited ones first") {
  FedCache fed;
  const auto one = fed.cache.request(Indices{90, 20, 90, kLength});
  const auto other = fed.cache.request(Indices{20, 50});
  CHECK_FALSE(one->take(0));
  CHECK(fed.decode_missing() == Indices{90, 20, 50});
  CHECK(fed.calls == 1);
  CHECK(code_of(one->take(3)) == Errc::NoSuchFrame);
  CHECK(index_of(one->take(2)) == 90);
  CHECK(index_of(one->take(0)) == 90);
  CHECK(index_of(other->take(0)) == 20);
  CHECK(index_of(one->take(1)) == 20);
}

TEST_CASE("a cache forgets the frames of a request that is dropped") {
  FedCache fed;
  CHECK_FALSE(fed.cache.request(Indices{1, 5})->take(0));
  CHECK(fed.decode_missing().empty());
}

TEST_CASE("a cache evicts the frame that was used longest ago, and none that is on loan") {
  FedCache fed;
  for (const uint64_t index : {10, 20, 30}) fed.decode(index);
  const auto loan = fed.cache.request(Indices{10})->take(0);
  CHECK(fed.has(30));
  CHECK(fed.has(20));
  CHECK(fed.cache.evict_for(Need::Predicted));
  CHECK_FALSE(fed.has(30));
  CHECK(fed.cache.evict_for(Need::Predicted));
  CHECK_FALSE(fed.cache.evict_for(Need::Awaited));
  CHECK(fed.has(10));
}

TEST_CASE("the later frames of a request make way only for an awaited one, and come again") {
  FedCache fed;
  fed.decode(8);
  const auto request = fed.cache.request(Indices{4, 8});
  CHECK_FALSE(request->take(0));
  CHECK_FALSE(fed.cache.evict_for(Need::Asked));
  CHECK(fed.cache.evict_for(Need::Awaited));
  fed.decode(4);
  CHECK_FALSE(fed.cache.evict_for(Need::Awaited));
  CHECK(fed.decode_missing() == Indices{8});
}

TEST_CASE("a frame's error is not kept for a later request") {
  FedCache fed;
  const auto frozen = fed.cache.request(Indices{7});
  const auto first = fed.cache.request(Indices{7});
  fed.cache.complete(7, Error(Errc::OutOfMemory, "It is full."));
  CHECK(code_of(first->take(0)) == Errc::OutOfMemory);
  const auto second = fed.cache.request(Indices{7});
  CHECK(fed.decode_missing() == Indices{7});
  CHECK(index_of(second->take(0)) == 7);
}

TEST_CASE("readers that go in order find their frames decoded, within their shares and the end") {
  constexpr uint64_t kMostAhead = 40;
  FedCache fed(kMostAhead);
  for (uint64_t step = 0; step < 200; ++step) {
    for (const uint64_t index : {step, kLength - 200 + step}) {
      CAPTURE(index);
      CHECK((fed.has(index) || step < 3));
      for (const uint64_t decoded : fed.decode_missing()) {
        CHECK(decoded < kLength);
        CHECK(decoded - index <= kMostAhead / 2);
      }
    }
  }
}

TEST_CASE("nothing is decoded ahead of a reader that jumps") {
  FedCache fed(40);
  for (const uint64_t index : {5, 6, 300, 301, 100, 99, 98, 700}) {
    const auto request = fed.cache.request(Indices{index});
    CHECK(fed.decode_missing() == Indices{index});
  }
}

}  // namespace cudaipc::test
