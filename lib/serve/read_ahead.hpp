#pragma once

#include <cstdint>
#include <list>

#include "base/time.hpp"

namespace cudaipc {

// Finds readers that go in order among all requests, and says which frames they will want next.
// A FrameCache owns it, and calls it under its own lock.
class ReadAhead {
 public:
  struct Span {
    uint64_t first = 0;
    uint64_t end = 0;
  };

  // All readers together are at most `most_frames` ahead, in a video of `length`.
  ReadAhead(uint64_t length, uint64_t most_frames) : length_(length), most_frames_(most_frames) {}

  // The frames to decode because `index` was asked for. It is empty for most requests.
  Span on_request(uint64_t index, Deadline now);

 private:
  // Requests for frames that follow each other.
  struct Run {
    uint64_t next = 0;
    uint64_t count = 0;
    uint64_t predicted_end = 0;
    Deadline last_request;
  };

  uint64_t length_;
  uint64_t most_frames_;
  std::list<Run> runs_;  // The one that was last asked of comes first.
};

}  // namespace cudaipc
