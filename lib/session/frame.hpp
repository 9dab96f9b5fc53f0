#pragma once

#include <functional>
#include <memory>

#include "base/process.hpp"
#include "memory/fence.hpp"
#include "memory/picture.hpp"
#include "memory/region.hpp"
#include "wire/stream.hpp"
#include "wire/video.hpp"

namespace cudaipc {

class Connection;
class RemoteRegion;

// Gives a consumer the context to map frames in. `producer_device` is this process's ordinal for
// the producer's GPU, or -1 for a stock producer, which does not tell.
using GpuChooser = std::function<std::shared_ptr<Gpu>(int producer_device)>;

// A received frame. Its pixels are complete, and stay as they are until it is released. It keeps
// its mapping and its connection alive by itself. Any one thread may use and release it.
class Frame {
 public:
  Frame() = default;
  Frame(Frame&&) noexcept = default;
  Frame& operator=(Frame&& other) noexcept;
  ~Frame() { release(); }

  explicit operator bool() const noexcept { return connection_ != nullptr; }

  [[nodiscard]] const FrameInfo& info() const { return parts_.info; }
  // The same object for as long as the caps stay the same.
  [[nodiscard]] const std::shared_ptr<const VideoFormat>& format() const { return parts_.format; }
  [[nodiscard]] const Picture& picture() const { return parts_.picture; }
  // region().gpu() is null for host memory.
  [[nodiscard]] Region& region() const { return *parts_.region; }
  [[nodiscard]] uint64_t offset_in_region() const { return parts_.offset; }

  // This is a producer's first frame for this consumer, or frames are missing before it.
  [[nodiscard]] bool after_gap() const { return parts_.after_gap; }
  // max_held frames are held already, or the mapping is copy_only(): copy this frame and release
  // it. Keeping a few such frames stops the stream.
  [[nodiscard]] bool must_copy() const { return parts_.must_copy; }

  // Gives the frame back once `last_read` has passed. Never blocks. In a forked child it does
  // nothing. info() and format() stay valid.
  void release(Fence last_read = {}) noexcept;

 private:
  friend class Connection;

  struct Parts {
    FrameInfo info;
    std::shared_ptr<const VideoFormat> format;
    Picture picture;
    Region* region = nullptr;
    uint64_t offset = 0;
    uint64_t loan = 0;
    bool after_gap = false;
    bool must_copy = false;
    bool counted_as_held = false;
    ProcessStamp stamp;
  };

  std::shared_ptr<Connection> connection_;
  std::shared_ptr<RemoteRegion> remote_;
  Parts parts_;
};

}  // namespace cudaipc
