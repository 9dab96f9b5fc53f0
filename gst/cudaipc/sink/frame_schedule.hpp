#pragma once

#include <cstdint>
#include <limits>
#include <optional>

namespace cudaipc::gst {

// Says when a sink's frames are due. After a wait for consumers, it delays the whole stream by that
// wait, so that the frames which became late meanwhile keep their pace. It reads no clock. A Pacer
// owns it, and only the streaming thread calls it. All times are running times in nanoseconds.
class FrameSchedule {
 public:
  // The settings of GstBaseSink that move a frame in time.
  struct SinkTiming {
    uint64_t latency = 0;
    int64_t ts_offset = 0;
    // How long before a frame is to be shown it is sent. A live pipeline's latency includes it.
    uint64_t render_delay = 0;
    bool syncs = true;
  };

  enum class Upstream : uint8_t { Live, Seekable, Other };

  // The wait is over, and the frame at `running_time` is due `now`. A sink without a clock has no
  // `now`.
  void start_from(uint64_t running_time, std::optional<uint64_t> now, const SinkTiming& sink,
                  Upstream upstream);
  // Takes note of each later frame. The delay shrinks where upstream has dropped frames.
  void advance(uint64_t running_time, bool is_discont, std::optional<uint64_t> now,
               const SinkTiming& sink);
  void reset() { delay_ = 0; }

  [[nodiscard]] uint64_t delay() const { return delay_; }
  // When to hand the frame to consumers.
  [[nodiscard]] uint64_t send_time(uint64_t running_time, const SinkTiming& sink) const;
  // When the frame is to be shown, on CLOCK_MONOTONIC. `origin` is as ClockMap::origin() gives it.
  [[nodiscard]] uint64_t clock_time(uint64_t running_time, int64_t origin,
                                    const SinkTiming& sink) const;

 private:
  uint64_t delay_ = 0;
  uint64_t last_running_time_ = 0;
  uint64_t shortest_interval_ = std::numeric_limits<uint64_t>::max();
  bool upstream_is_live_ = false;
};

}  // namespace cudaipc::gst
