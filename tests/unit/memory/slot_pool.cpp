#include "memory/slot_pool.hpp"

#include <algorithm>
#include <deque>
#include <map>

#include "support.hpp"

namespace cudaipc::test {
namespace {

constexpr uint64_t kMiB = 1 << 20;

// A size and an id, with no memory behind them.
class PaperRegion final : public Region {
 public:
  PaperRegion(uint64_t id, uint64_t size) : Region(nullptr, {Transport::Host, {1, id}, size, {}}) {}
};

struct Pool {
  explicit Pool(uint64_t budget = 0, int64_t kept = 0) {
    SlotPool::Options options;
    options.allocate = [this](uint64_t size) {
      if (is_full) throw Error(Errc::OutOfMemory, "full");
      live[++allocations] = size;
      return std::make_shared<PaperRegion>(allocations, size);
    };
    options.retire = [this](const std::shared_ptr<Region>& region) {
      CHECK(live.erase(region->handle().key.region) == 1);
    };
    options.budget = budget;
    options.kept = kept;
    slots = std::make_shared<SlotPool>(options);
  }

  [[nodiscard]] uint64_t bytes() const {
    uint64_t total = 0;
    for (const auto& region : live) total += region.second;
    return total;
  }

  std::map<uint64_t, uint64_t> live;  // Region -> size.
  uint64_t allocations = 0;
  bool is_full = false;
  std::shared_ptr<SlotPool> slots;
};

struct Place {
  explicit Place(const Slot& slot)
      : region(slot.region()->handle().key.region),
        begin(slot.offset()),
        end(begin + slot.size()) {}

  [[nodiscard]] bool overlaps(const Place& other) const {
    return region == other.region && begin < other.end && other.begin < end;
  }

  uint64_t region, begin, end;
};

void use_pool_at_random(Dice& dice, uint64_t budget) {
  constexpr std::array<uint64_t, 4> kSizes{100, 300'000, kMiB, 3'110'400};
  Pool pool(budget, static_cast<int64_t>(dice.below(3)) - 1);
  std::vector<std::shared_ptr<Slot>> in_use;
  std::vector<Place> quarantined;
  uint64_t size = kSizes[1];
  for (int step = 0; step < 300; ++step) {
    const uint64_t choice = dice.below(20);
    if (choice < 9) {
      const auto slot = choice == 0 ? pool.slots->acquire_alone(size) : pool.slots->acquire(size);
      REQUIRE((slot || budget > 0));
      if (!slot) continue;
      const Place place(*slot);
      REQUIRE((slot->size() >= size && place.begin % 512 == 0 && (choice > 0 || place.begin == 0)));
      REQUIRE(place.end <= slot->region()->size());
      REQUIRE(
          std::ranges::none_of(quarantined, [&](auto& other) { return place.overlaps(other); }));
      REQUIRE(
          std::ranges::none_of(in_use, [&](auto& each) { return place.overlaps(Place(*each)); }));
      in_use.push_back(slot);
    } else if (choice < 18 && !in_use.empty()) {
      std::swap(in_use[dice.below(in_use.size())], in_use.back());
      if (choice == 17) in_use.back()->quarantine();
      if (choice == 17) quarantined.emplace_back(*in_use.back());
      in_use.pop_back();
    } else if (choice == 18) {
      pool.slots->set_frame_size(size = kSizes.at(dice.below(kSizes.size())));
    } else {
      pool.slots->trim();
    }
    REQUIRE(
        std::ranges::all_of(in_use, [&](auto& s) { return pool.live.contains(Place(*s).region); }));
    REQUIRE(pool.slots->usage().bytes == pool.bytes());
    REQUIRE((budget == 0 || pool.bytes() <= budget));
  }
  pool.slots->close();
  in_use.clear();
  CHECK(pool.live.empty());
}

}  // namespace

TEST_CASE("a pool never hands out memory that is in use or quarantined, and keeps to its budget") {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    use_pool_at_random(dice, seed % 2 == 0 ? 0 : (4 + dice.below(60)) * kMiB);
  }
}

TEST_CASE(
    "a steady stream allocates nothing, and slots that are quarantined in a loop do not pile up") {
  for (const bool tainting : {false, true}) {
    Pool pool;
    std::deque<std::shared_ptr<Slot>> held;
    for (int frame = 0; frame < 5000; ++frame) {
      held.push_back(pool.slots->acquire(500'000));
      if (tainting && frame % 10 == 0) held.front()->quarantine();
      if (held.size() > 6) held.pop_front();
      REQUIRE(pool.bytes() <= 6 * kMiB);
    }
    CHECK((tainting || pool.allocations == 2));
  }
}

TEST_CASE("slots that are quarantined in a loop do not pile up beside a history") {
  constexpr uint64_t kFrameBytes = 345'600;
  constexpr size_t kHistory = 900;
  for (const int interval : {1, 3, 30, 300}) {
    CAPTURE(interval);
    Pool pool(0, kHistory);
    std::deque<std::shared_ptr<Slot>> history;
    uint64_t most = 0;
    for (int frame = 0; frame < 20'000; ++frame) {
      history.push_back(pool.slots->acquire(kFrameBytes));
      if (frame % interval == 0) history.back()->quarantine();
      if (history.size() > kHistory) history.pop_front();
      most = std::max(most, pool.slots->usage().bytes);
    }
    CHECK(most <= 4 * kHistory * kFrameBytes);
  }
}

TEST_CASE("a history of thousands of frames takes few regions and wastes little") {
  constexpr uint64_t kFrames = 10'000;
  for (const uint64_t size : {uint64_t{4608}, uint64_t{3'110'400}}) {
    for (const int way : {0, 1, 2}) {  // Of a fixed length, of an expected one, or of any.
      CAPTURE(size);
      CAPTURE(way);
      Pool pool(64 * 1024 * kMiB, way == 0 ? int64_t{kFrames} : -1);
      if (way == 1) pool.slots->expect_frames(kFrames);
      std::vector<std::shared_ptr<Slot>> history(kFrames);
      for (auto& slot : history) slot = pool.slots->acquire(size);
      CHECK(std::ranges::count(history, nullptr) == 0);
      CHECK(pool.live.size() <= 128);
      CHECK(pool.bytes() <= (kFrames * size * 11 / 10) + (way == 2 ? 256 : 2) * kMiB);
    }
  }
}

TEST_CASE("a failed allocation takes nothing from the budget") {
  Pool pool(2 * kMiB);
  pool.is_full = true;
  CHECK(error_of([&] { pool.slots->acquire(2 * kMiB); }) == Errc::OutOfMemory);
  pool.is_full = false;
  const auto slot = pool.slots->acquire(2 * kMiB);
  CHECK(slot != nullptr);
  CHECK(pool.slots->acquire(2 * kMiB) == nullptr);
}

}  // namespace cudaipc::test
