#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

#include "base/time_limits.hpp"
#include "serve/feeder.hpp"
#include "serve/slot_supply.hpp"
#include "video/video_reader.hpp"

namespace cudaipc {
namespace {

// As much as the largest region, so that the next one is there before a decoder needs it.
constexpr uint64_t kReservedBytes = uint64_t{1} << 30;
constexpr uint64_t kMostReservedSlots = 2048;

std::string seconds_text(uint64_t nanoseconds) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.1f s", static_cast<double>(nanoseconds) / 1e9);
  return text.data();
}

// Publishes each frame in the slot that it was decoded into. Feeder says who owns and calls it.
class WholeFeeder final : public Feeder {
 public:
  explicit WholeFeeder(const Setup& setup)
      : setup_(setup),
        format_(plan_pool(setup)),
        supply_(std::make_shared<SlotSupply>(setup.publisher.pool(), frame_bytes(), too_small())),
        reader_(std::make_shared<VideoSource>(
                    setup.plan.track, setup.decoders, setup.options.video,
                    [supply = supply_](uint64_t size) { return supply->take(size); }),
                {.indices = {}, .first = 0, .count = setup.plan.length}, read_ahead()) {}
  WholeFeeder(const WholeFeeder&) = delete;
  WholeFeeder& operator=(const WholeFeeder&) = delete;
  ~WholeFeeder() override { supply_->close(); }

  bool step() override {
    const Deadline deadline = Clock::now() + time_limits::kServerStep;
    do {
      if (reader_.at_end()) {
        finish();
        return false;
      }
      if (setup_.publisher.wait_for_room(deadline) != Wait::Done) break;
      const auto result = reader_.next(deadline);
      if (!result) break;
      if (const auto* frame = std::get_if<Frame>(&*result)) {
        publish(*frame->published());
      } else {
        note_failure(std::get<Error>(*result));
      }
      reserve_slots();
    } while (Clock::now() < deadline);
    return true;
  }

 private:
  // The pool must know what is to come before the reader starts, because decoders then take slots.
  static FormatRef plan_pool(const Setup& setup) {
    // With several sizes, each would get room for the whole video.
    if (!setup.plan.track->info().changes_size) {
      setup.publisher.pool()->expect_frames(setup.plan.length);
    }
    return setup.plan.format;
  }

  [[nodiscard]] uint64_t frame_bytes() const {
    return setup_.publisher.layout_for(*setup_.plan.format).size;
  }

  // Frames that are decoded early take no extra memory, so every engine can have a long GOP.
  [[nodiscard]] uint64_t read_ahead() const {
    const uint64_t given = setup_.options.video.read_ahead;
    return given == 0 && setup_.publisher.gpu() ? setup_.plan.memory_budget : given;
  }

  [[nodiscard]] Error too_small() const {
    return {Errc::OutOfMemory, "The memory-budget of " +
                                   byte_count_text(setup_.plan.memory_budget) + " cannot hold " +
                                   setup_.plan.track->info().name +
                                   ", whose frames change in size. Raise memory-budget, or serve "
                                   "it on demand."};
  }

  void reserve_slots() {
    if (!setup_.publisher.gpu()) return;
    while (supply_->reserved() < most_reserved_ && supply_->reserve(setup_.plan.length)) {
    }
  }

  void publish(const PublishedFrame& frame) {
    publish_failures();
    if (frame.format != format_) setup_.publisher.set_format(*(format_ = frame.format));
    OutgoingFrame outgoing;
    outgoing.slot = frame.slot;
    outgoing.layout = frame.layout;
    outgoing.info = frame.info;
    published_ = setup_.publisher.publish(std::move(outgoing)) + 1;
  }

  void note_failure(const Error& error) {
    // Any other error would befall the later frames too.
    if (error.code() != Errc::FrameFailed) throw Error(error);
    if (!first_failure_) first_failure_ = error;
    unpublished_failures_.push_back(error);
    if (!setup_.options.ends_at_last_good_frame) publish_failures();
  }

  void publish_failures() {
    for (const Error& error : std::exchange(unpublished_failures_, {})) {
      setup_.publisher.publish_failure(error);
      ++published_;
      ++failures_;
    }
  }

  void finish() {
    const TrackInfo& info = setup_.plan.track->info();
    if (first_failure_ && published_ == failures_) throw Error(*first_failure_);
    if (first_failure_ && failures_ > 0) {
      setup_.warnings.add(info.name + " is damaged: " + std::to_string(failures_) + " of its " +
                          std::to_string(published_) + " frames cannot be read. " +
                          first_failure_->what());
    }
    if (!unpublished_failures_.empty()) {
      setup_.warnings.add("The video in " + info.name + " ends at " +
                          seconds_text(info.timestamps.at(published_)) + ", but the file states " +
                          seconds_text(info.duration) +
                          ". If frames are missing, copy or download it again.");
    }
    setup_.publisher.finish();
  }

  const Setup setup_;
  const uint64_t most_reserved_ = std::min(kReservedBytes / frame_bytes(), kMostReservedSlots);
  FormatRef format_;
  const std::shared_ptr<SlotSupply> supply_;
  VideoReader reader_;
  uint64_t published_ = 0;  // It includes `failures_`.
  uint64_t failures_ = 0;
  std::optional<Error> first_failure_;
  std::vector<Error> unpublished_failures_;
};

}  // namespace

std::unique_ptr<Feeder> make_whole_feeder(const Feeder::Setup& setup) {
  return std::make_unique<WholeFeeder>(setup);
}

}  // namespace cudaipc
