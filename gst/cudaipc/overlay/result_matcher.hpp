#pragma once

#include <cstdint>
#include <deque>

#include "format/frame_info.hpp"

namespace cudaipc::gst {

// Keeps results until their frames come. They may be of any streams, but each stream's are expected
// in the order of its frames. An OverlayStream owns it, and calls it on the streaming thread. What
// its methods return is valid until the next change.
class ResultMatcher {
 public:
  // `result` has a source. Past a limit the oldest go, and first those of other streams.
  void add(FrameInfo result);

  // Names the frame that is at hand, and forgets what no later frame can use.
  void move_to(FrameId frame);

  // Null if it has not come.
  [[nodiscard]] const FrameInfo* own() const;
  // Whether it has come, or one for a later frame shows that it never will.
  [[nodiscard]] bool is_settled() const;
  // The newest result of an earlier frame, or null.
  [[nodiscard]] const FrameInfo* earlier() const;

 private:
  FrameId frame_;
  std::deque<FrameInfo> results_;
  size_t bytes_ = 0;
};

}  // namespace cudaipc::gst
