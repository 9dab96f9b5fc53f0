// The pixels of a stamped frame. README.md has the formula, and tests/support/harness/stamps.py its
// twin.
#pragma once

#include <gst/video/video.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace cudaipc::kit {

enum class Pattern { kFull, kCheap };

// The visible part of one plane. `data` is a device address when the frame was mapped for CUDA.
struct Plane {
  uint8_t* data;
  size_t stride;
  size_t row_bytes;
  size_t rows;
};
using Planes = std::vector<Plane>;

// The planes of a frame that starts at `base` and is laid out as `info` says.
Planes planes_at(const GstVideoInfo& info, uint8_t* base);
// The same planes without padding, from `base` on.
Planes packed_like(Planes planes, uint8_t* base);
size_t packed_size(const Planes& planes);
// The first word of the first row and the last whole word of the last: all that is read back of a
// cheap frame. They are the two rows of one plane, so that one copy fetches both.
Planes corners_of(const Planes& planes);

void write_stamp(const Planes& planes, Pattern pattern, uint32_t number);
uint32_t read_number(const Planes& planes, Pattern pattern);
// Describes the first byte that does not belong to frame `number`; empty when there is none.
std::string find_mismatch(const Planes& planes, Pattern pattern, uint32_t number);
// The MD5 of the visible bytes, for frames that carry no stamp.
std::string digest_of(const Planes& planes);

// A buffer's planes, mapped through its GstVideoMeta if it has one.
class MappedFrame {
 public:
  MappedFrame(GstBuffer* buffer, const GstVideoInfo& info, int flags);
  MappedFrame(const MappedFrame&) = delete;
  MappedFrame& operator=(const MappedFrame&) = delete;
  ~MappedFrame();

  const Planes& planes() const { return planes_; }

 private:
  GstVideoFrame frame_{};
  Planes planes_;
};

}  // namespace cudaipc::kit
