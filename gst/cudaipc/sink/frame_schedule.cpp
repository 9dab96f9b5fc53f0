#include "cudaipc/sink/frame_schedule.hpp"

#include <algorithm>

#include "cudaipc/common/element_time_limits.hpp"

namespace cudaipc::gst {
namespace {

using namespace element_time_limits;

// Stops at 0 and at the largest valid time, as ts-offset may have any value.
uint64_t shifted(uint64_t time, int64_t offset) {
  constexpr uint64_t kLatest = std::numeric_limits<int64_t>::max();
  const auto bits = static_cast<uint64_t>(offset);
  return offset < 0 ? time - std::min(time, 0 - bits)
                    : std::min(std::min(time, kLatest) + bits, kLatest);
}

uint64_t lateness(uint64_t running_time, std::optional<uint64_t> now,
                  FrameSchedule::SinkTiming sink) {
  // A negative ts-offset makes frames late on purpose, and the delay must not undo that.
  sink.ts_offset = std::max<int64_t>(sink.ts_offset, 0);
  const uint64_t due = FrameSchedule().send_time(running_time, sink);
  return now && *now > due ? *now - due : 0;
}

}  // namespace

void FrameSchedule::start_from(uint64_t running_time, std::optional<uint64_t> now,
                               const SinkTiming& sink, Upstream upstream) {
  upstream_is_live_ = upstream == Upstream::Live;
  // Before a sink that does not sync, only a file has stood still during the wait. Any other stream
  // catches up with its own times.
  if (!sink.syncs && upstream != Upstream::Seekable) return;
  delay_ = lateness(running_time, now, sink);
  last_running_time_ = running_time;
}

void FrameSchedule::advance(uint64_t running_time, bool is_discont, std::optional<uint64_t> now,
                            const SinkTiming& sink) {
  // A leaky queue drops what a playing file gave during the wait, and marks the next frame.
  bool follows_drop = is_discont && !sink.syncs;
  if (upstream_is_live_ && running_time > last_running_time_) {
    // A camera drops the frames that the sink did not take, which shows only in the times.
    const uint64_t interval = running_time - last_running_time_;
    const uint64_t usual = std::min<uint64_t>(shortest_interval_, in_ns(kLongestLiveInterval));
    follows_drop |= interval > usual + (usual / 2);
    shortest_interval_ = std::min(shortest_interval_, interval);
  }
  // The frames after a drop are fresh, and must not wait.
  if (follows_drop) delay_ = std::min(delay_, lateness(running_time, now, sink));
  last_running_time_ = running_time;
}

uint64_t FrameSchedule::send_time(uint64_t running_time, const SinkTiming& sink) const {
  const uint64_t shown = shifted(running_time + delay_ + sink.latency, sink.ts_offset);
  return shown - std::min(shown, sink.render_delay);
}

uint64_t FrameSchedule::clock_time(uint64_t running_time, int64_t origin,
                                   const SinkTiming& sink) const {
  return shifted(static_cast<uint64_t>(origin) + running_time + delay_ + sink.latency,
                 sink.ts_offset);
}

}  // namespace cudaipc::gst
