#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <vector>

#include "frame/frame_source.hpp"
#include "support.hpp"

// What every FrameSource promises. Run it with TEST_CASE_TEMPLATE_INVOKE(frame_source_contract, F),
// where the fixture F has:
//
//   explicit F(int64_t kept)    an empty stream of contract_format() that keeps that many frames
//   FrameSource& source()
//   void add_frames(uint64_t)   appends frames, each filled by fill_frame()
//   void finish()
namespace cudaipc::test {

inline constexpr uint64_t kContractFrames = 700;

inline StreamFormat contract_format() {
  return VideoFormat::make("GRAY8", 32, 1);
}

// A file adds its rate and colorimetry to the caps.
inline bool is_contract_format(const StreamFormat& format) {
  const VideoFormat& video = format.video();
  return video.pixels().name == "GRAY8" && video.width() == 32 && video.height() == 1;
}

inline void fill_frame(std::byte* data, uint64_t index) {
  const std::array words{index, index * 3, ~index, index + 7};
  std::memcpy(data, words.data(), sizeof words);
}

inline bool is_frame(const FrameResult& result, uint64_t index) {
  const auto* frame = std::get_if<Frame>(&result);
  std::array<std::byte, 32> wanted{};
  fill_frame(wanted.data(), index);
  return frame != nullptr && frame->info().index == index && is_contract_format(*frame->format()) &&
         std::memcmp(frame->picture().base, wanted.data(), wanted.size()) == 0;
}

inline bool is_error(const FrameResult& result, Errc code) {
  const auto* error = std::get_if<Error>(&result);
  return error != nullptr && error->code() == code;
}

// Looks at a source again only when its listener is called, so a missing call fails the test.
class Waiter {
 public:
  explicit Waiter(FrameSource& source) : source_(source) {
    source.set_listener([this] {
      const std::lock_guard lock(mutex_);
      ++calls_;
      changed_.notify_all();
    });
  }
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() { source_.set_listener(nullptr); }

  uint64_t calls() {
    const std::lock_guard lock(mutex_);
    return calls_;
  }

  void wait_for_call_after(uint64_t seen) {
    std::unique_lock lock(mutex_);
    REQUIRE(changed_.wait_for(lock, kWatchdog, [&] { return calls_ != seen; }));
  }

  template <typename Look>
  auto until(const Look& look) {
    for (;;) {
      const uint64_t seen = calls();
      if (auto found = look()) return found;
      wait_for_call_after(seen);
    }
  }

  FrameResult take(FrameRequest& request, size_t position) {
    return *until([&] { return request.take(position); });
  }

 private:
  FrameSource& source_;
  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t calls_ = 0;
};

using Indices = std::vector<uint64_t>;

// What holds once a source has all of its kContractFrames, as a file has from the start.
inline void check_finished_source(FrameSource& source, Waiter& waiter) {
  const FrameSource::Range range = source.range();
  CHECK(range.finished);
  CHECK(range.count == kContractFrames);
  CHECK(is_contract_format(*source.format()));

  INFO("indices come in any order and with repeats, and an error ends only its own");
  Dice dice(1);
  for (int round = 0; round < 20; ++round) {
    Indices indices(1 + dice.below(40));
    for (uint64_t& index : indices) index = dice.below(4) == 0 ? indices[0] : dice.below(750);
    const auto request = source.request(indices);
    // Every other request is cancelled half-way.
    for (size_t at = indices.size(); at-- > (round % 2) * indices.size() / 2;) {
      CAPTURE(indices[at]);
      const FrameResult result = waiter.take(*request, at);
      const bool exists = indices[at] >= range.first && indices[at] < range.count;
      CHECK((exists ? is_frame(result, indices[at]) : is_error(result, Errc::NoSuchFrame)));
    }
  }

  INFO("requests do not take each other's results");
  const auto one = source.request(Indices{650, 651});
  const auto other = source.request(Indices{651, 650});
  CHECK(is_frame(waiter.take(*other, 0), 651));
  CHECK(is_frame(waiter.take(*one, 1), 651));
  CHECK(is_frame(waiter.take(*one, 0), 650));
  CHECK(is_frame(waiter.take(*other, 1), 650));
}

TEST_CASE_TEMPLATE_DEFINE("the contract of a frame source", Fixture, frame_source_contract) {
  for (const int64_t kept : {-1, 600}) {
    CAPTURE(kept);
    Fixture fixture(kept);
    FrameSource& source = fixture.source();
    Waiter waiter(source);

    INFO("a frame that does not exist yet is awaited, and the listener tells of it");
    const auto early = source.request(Indices{2, 900});
    CHECK_FALSE(early->take(0));
    fixture.add_frames(3);
    const FrameResult held = waiter.take(*early, 0);
    CHECK(is_frame(held, 2));
    CHECK_FALSE(early->take(1));
    CHECK_FALSE(source.range().finished);

    INFO("the end gives the format and the length, and fails what lies past it");
    fixture.add_frames(kContractFrames - 3);
    fixture.finish();
    waiter.until([&] { return source.range().finished; });
    CHECK(source.range().first == (kept < 0 ? 0 : 100));
    CHECK(source.format()->caps() == contract_format().caps());
    CHECK(source.keeps_every_frame() == (kept < 0));
    CHECK(is_error(waiter.take(*early, 1), Errc::NoSuchFrame));

    check_finished_source(source, waiter);

    INFO("a held frame never changes, even once it has been evicted");
    CHECK(is_frame(held, 2));
  }
}

}  // namespace cudaipc::test
