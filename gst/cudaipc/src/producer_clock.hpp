#pragma once

#include <cstdint>

namespace cudaipc::gst {

// Corrects the clock times of a producer that does not say which time namespace it is in, as 1.0.0
// and GStreamer's own sink do not. If its stream starts far from now, it is made to start now. It
// reads no clock. A SourceStream owns one for each such connection, and only the streaming thread
// calls it.
class ProducerClock {
 public:
  // A frame's time on this process's clock, which reads `now`. kNone stays as it is.
  uint64_t translate(uint64_t clock_time, uint64_t now);

  // How many nanoseconds the producer's clock seems to be ahead.
  [[nodiscard]] uint64_t lead() const { return lead_; }

 private:
  uint64_t frames_ = 0;
  uint64_t lead_ = 0;
};

}  // namespace cudaipc::gst
