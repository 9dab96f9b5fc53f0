#pragma once

#include <deque>
#include <map>
#include <string>

#include "frame/frame_source.hpp"

namespace cudaipc {

// How far a producer's stream has come, and the frames that it keeps for reading by index.
// PublisherCore owns it. It has no lock of its own: any thread calls it under the publisher's.
class History final : public FrameSource {
 public:
  // `limit` is the number of frames to keep, or -1 for all. `name` is for errors, in quotes.
  History(int64_t limit, std::string name) : limit_(limit), name_(std::move(name)) {}

  // Adds the stream's next frame, and evicts the oldest if that is one too many.
  void append(FrameRef frame);
  // The same for a frame that could not be made. Whoever asks for it gets `error`.
  void append_failure(Error error);
  // Counts frames that nobody could read. Only for a history that keeps none.
  void skip_to(uint64_t count) { count_ = count; }
  // Returns whether that is a change.
  bool set_finished(bool finished);
  // False if there is no frame.
  bool evict_oldest();
  void clear();

  [[nodiscard]] int64_t limit() const { return limit_; }
  [[nodiscard]] size_t size() const { return frames_.size(); }
  // The frames that have been announced, kept or not.
  [[nodiscard]] uint64_t count() const { return count_; }
  [[nodiscard]] bool finished() const { return finished_; }
  // Null unless that frame is kept.
  [[nodiscard]] FrameRef frame_at(uint64_t index) const;
  // The newest frame that was due by `clock_time`, or else the oldest.
  [[nodiscard]] uint64_t index_at(uint64_t clock_time) const;

  FormatRef format() override { return format_; }
  Range range() override { return {count_ - frames_.size(), count_, finished_}; }
  [[nodiscard]] bool keeps_every_frame() const override { return limit_ < 0; }
  std::unique_ptr<FrameRequest> request(std::span<const uint64_t> indices) override;
  void set_listener(std::function<void()> listener) override { listener_ = std::move(listener); }

 private:
  class Request;

  std::optional<FrameResult> look_up(uint64_t index);
  void keep(FrameRef frame);
  void pop_oldest();
  void notify() const;

  int64_t limit_;
  std::string name_;
  std::deque<FrameRef> frames_;         // The last has the index count_ - 1.
  std::map<uint64_t, Error> failures_;  // By index, for each of those that is null.
  FormatRef format_;
  uint64_t count_ = 0;
  bool finished_ = false;
  std::function<void()> listener_;
};

}  // namespace cudaipc
