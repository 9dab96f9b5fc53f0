#pragma once

#include <cstdint>

#include "base/bytes.hpp"

namespace cudaipc {

inline constexpr uint64_t kNone = UINT64_MAX;  // No time or offset, as in GStreamer.

// Names a frame among those of all streams on the machine.
struct FrameId {
  uint64_t stream = 0;  // One run of one producer. 0 names no frame.
  uint64_t index = 0;

  explicit operator bool() const { return stream != 0; }
};

// All that travels with a frame, apart from its pixels. Times are nanoseconds.
struct FrameInfo {
  uint64_t index = 0;           // Counts the producer's frames from 0; the Publisher sets it.
  uint64_t clock_time = kNone;  // When it is due, on CLOCK_MONOTONIC; by default, when published.
  uint64_t pts = kNone;
  uint64_t dts = kNone;
  uint64_t duration = kNone;
  uint64_t offset = kNone;
  uint64_t offset_end = kNone;
  uint32_t flags = 0;   // GstBufferFlags and GstVideoBufferFlags.
  Bytes metas;          // See format/meta_records.hpp.
  FrameId source = {};  // The frame that this one was made from, if its producer has named one.
  uint64_t stream = 0;  // Set where it is received. A stock producer has none.
};

}  // namespace cudaipc
