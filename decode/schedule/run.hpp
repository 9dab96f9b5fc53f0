#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "track/track.hpp"

namespace cudaipc::decode {

// The wanted frames of one GOP, which one decoder makes in one pass. It keeps those that have not
// been answered. A queue and then one thread own it.
class Run {
 public:
  Run(std::shared_ptr<const Track> track, uint32_t start)
      : track_(std::move(track)), start_(start) {}

  [[nodiscard]] const std::shared_ptr<const Track>& track() const { return track_; }
  // The packet from which its frames are decoded.
  [[nodiscard]] uint32_t start() const { return start_; }

  void add(uint32_t packet, WantedFrame frame, std::weak_ptr<PictureSink> sink);
  void merge(Run&& other);

  // Forgets the frames that nobody waits for any more, and tells whether any are left.
  bool is_wanted();
  [[nodiscard]] bool empty() const { return wanted_.empty(); }
  [[nodiscard]] bool wants(uint32_t packet) const { return wanted_.contains(packet); }
  [[nodiscard]] std::vector<uint32_t> packets() const;
  // These two need a run that is not empty.
  [[nodiscard]] uint32_t first_packet() const { return wanted_.begin()->first; }
  [[nodiscard]] uint32_t last_packet() const { return wanted_.rbegin()->first; }

  // Has each sink that wants it read the picture, and waits for that work on `stream`.
  void deliver(uint32_t packet, const FormatRef& format, const Picture& picture, CUstream stream);
  // `reason` follows "Frame 7 of "a.mp4" cannot be decoded. "
  void fail(uint32_t packet, const std::string& reason);
  void fail_all(const Error& error);

  // Later requests are likely to go on in this GOP, so its decoder should stay where it ends.
  bool is_continued = false;
  // The pixel format that the other frames of its track have, or empty for the decoder's own.
  std::string_view usual_pixel_format;

 private:
  struct Delivery {
    WantedFrame frame;
    std::weak_ptr<PictureSink> sink;
  };

  std::shared_ptr<const Track> track_;
  uint32_t start_;
  std::map<uint32_t, std::vector<Delivery>> wanted_;
};

}  // namespace cudaipc::decode
