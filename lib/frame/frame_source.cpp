#include "frame/frame_source.hpp"

namespace cudaipc {

Error no_such_frame(uint64_t index, const FrameSource::Range& range, const std::string& source) {
  const std::string frame = "Frame " + std::to_string(index) + " of " + source;
  if (index < range.first) {
    return {Errc::NoSuchFrame, frame + " has been evicted; the oldest now is " +
                                   std::to_string(range.first) + ". Raise the sink's history."};
  }
  return {Errc::NoSuchFrame,
          frame + " does not exist: the stream has " + std::to_string(range.count) + " frames."};
}

}  // namespace cudaipc
