#pragma once

#include <memory>

#include "wire/stream.hpp"
#include "wire/video.hpp"

namespace cudaipc {

class Slot;

// A frame that is ready to be read. Its slot is not reused while any reference is left.
struct PublishedFrame {
  std::shared_ptr<Slot> slot;
  Layout layout;
  FrameInfo info;
  std::shared_ptr<const VideoFormat> format;
};

using FrameRef = std::shared_ptr<const PublishedFrame>;

}  // namespace cudaipc
