#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/event_count.hpp"
#include "base/export.hpp"
#include "base/time.hpp"
#include "video/video_source.hpp"

namespace cudaipc {

// Gives frames of a file in a chosen order. It asks for whole GOPs ahead of its caller, so that
// every decoding engine has one. Its caller owns it, and any thread may call it.
class CUDAIPC_EXPORT VideoReader {
 public:
  // The frames at `indices`, or if that is empty, the `count` frames from `first` on.
  struct Order {
    std::vector<uint64_t> indices;
    uint64_t first = 0;
    uint64_t count = 0;

    [[nodiscard]] uint64_t size() const { return indices.empty() ? count : indices.size(); }
    uint64_t operator[](uint64_t at) const { return indices.empty() ? first + at : indices[at]; }
  };

  // `read_ahead` is in bytes, and 0 is the default for the device.
  VideoReader(std::shared_ptr<VideoSource> source, Order order, uint64_t read_ahead);
  VideoReader(const VideoReader&) = delete;
  VideoReader& operator=(const VideoReader&) = delete;
  ~VideoReader();

  // The next frame or its error. Nothing at `deadline`, and once at_end().
  std::optional<FrameResult> next(Deadline deadline);
  [[nodiscard]] bool at_end() const;

 private:
  struct Part {
    std::unique_ptr<FrameRequest> request;
    uint64_t size = 0;
    uint64_t taken = 0;
  };

  [[nodiscard]] uint64_t next_part_size() const;
  void ask_ahead();

  const std::shared_ptr<VideoSource> source_;
  const Order order_;
  const uint64_t window_;  // The most frames that may be ahead.
  const std::shared_ptr<EventCount> signal_ = std::make_shared<EventCount>();
  mutable std::mutex mutex_;
  std::deque<Part> parts_;
  uint64_t asked_ = 0;
  uint64_t taken_ = 0;
  uint64_t next_size_ = 0;  // Of the part that waits for room, or 0.
};

}  // namespace cudaipc
