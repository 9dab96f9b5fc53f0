#pragma once

#include <cstdint>
#include <deque>

#include "format/frame_info.hpp"

namespace cudaipc::gst {

// What a detector has published for one frame. It is a plain value.
struct Result : FrameInfo {
  // Of the picture that came with it, which its boxes refer to. Both are 0 if there was none.
  uint32_t width = 0;
  uint32_t height = 0;
};

// Keeps results until their frames come. They may be of any streams, but each stream's are expected
// in the order of its frames. An OverlayStream owns it, and calls it on the streaming thread. What
// its methods return is valid until the next change.
class ResultMatcher {
 public:
  // A result may stand in for those of frames that are at most `hold_ns` later than its own.
  explicit ResultMatcher(uint64_t hold_ns) : hold_ns_(hold_ns) {}

  // `result` has a source. Past a limit the oldest go, and first those of other streams.
  void add(Result result);

  // Names the frame that is at hand, and forgets what no later frame can use.
  void move_to(FrameId frame, uint64_t clock_time);

  // Null if it has not come.
  [[nodiscard]] const Result* own() const;
  // Whether it has come, or one for a later frame shows that it never will.
  [[nodiscard]] bool is_settled() const;
  // The newest result of an earlier frame if that is recent enough to stand in, or else null.
  [[nodiscard]] const Result* held() const;

 private:
  struct Seen {
    uint64_t index;
    uint64_t clock_time;
  };

  [[nodiscard]] const Result* earlier() const;
  [[nodiscard]] bool is_too_old(uint64_t clock_time) const;

  const uint64_t hold_ns_;
  FrameId frame_;
  uint64_t clock_time_ = 0;
  // A result's own time may be that of its publishing, so the frames' times are kept too.
  std::deque<Seen> recent_;
  uint64_t oldest_to_hold_ = 0;  // Frames with a lower index are known to be too old.
  std::deque<Result> results_;
  size_t bytes_ = 0;
};

}  // namespace cudaipc::gst
