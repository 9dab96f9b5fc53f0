#pragma once

#include <chrono>
#include <cstdint>

// Every time limit and polling interval of the plugin, with the reason for it. The library's are in
// lib/base/time_limits.hpp.
namespace cudaipc::gst::element_time_limits {

using namespace std::chrono_literals;

// The sink's waits.

// A wait for room in the memory budget cannot be interrupted, so it is made in parts of this
// length, with a check for a flush or a pause between them.
inline constexpr auto kBudgetWaitSlice = 20ms;
// How often the sink's pool tries again for a slot while the budget is full.
inline constexpr auto kPoolRetry = 500us;
// How long a waiting sink leaves the preroll lock free, so that a state change can take it.
inline constexpr auto kPrerollLockPause = 100us;
// A GPU write that ends within this is cheaper to wait for than to hand to another thread.
inline constexpr auto kShortWrite = 20us;
// How long an application may take to stop its pipeline because of an error. A stop within this
// time is reported to consumers as that error, and a later one as a clean end.
inline constexpr auto kErrorReaction = 5s;

// The sink's pacing.

// The interval that a live stream is taken to have until a shorter one is seen. A frame that comes
// one and a half intervals after the last shows that upstream has dropped some.
inline constexpr auto kLongestLiveInterval = 100ms;

// The source's waits.

// How often the source checks whether the GPU has caught up with the buffers that were released.
inline constexpr auto kReleaseBacklogPoll = 100us;

// The overlay's waits.

// How often a frame that waits for its results checks whether their producer has gone.
inline constexpr auto kResultsPoll = 50ms;

// Clocks and timestamps.

// If two readings of CLOCK_MONOTONIC around one of a pipeline's clock lie further apart than this,
// the thread was preempted, and the comparison is made again.
inline constexpr auto kLongestClockReading = 50us;
// A running time that falls by less than this is an inexact reading, and not a restart.
inline constexpr auto kClockJitter = 20ms;
// A producer whose frames are due within this of now is taken to be on our clock. It exceeds the
// latency of any usual pipeline, by which a sink that does not sync sends frames ahead.
inline constexpr auto kSameClockTolerance = 5s;
// An estimate of another clock is replaced if it puts the second frame further ahead than this.
inline constexpr auto kClockEstimateTolerance = 100ms;
// A stream that is further behind than this, apart from pauses, has a slow producer. It would never
// catch up, so its frames are not hurried.
inline constexpr auto kLongestCatchUp = 5s;
// A frame's duration is ignored above this, as it would hold a syncing sink for that long.
inline constexpr auto kLongestFrameDuration = 60s;
// Stands in for an unknown duration. It is that of 25 frames a second.
inline constexpr auto kAssumedFrameDuration = 40ms;
// Durations are rounded, so a frame may follow the last by this much more than its duration.
inline constexpr auto kDurationRounding = 1us;
// The longest gap that is kept between two overdue frames, unless their duration is longer.
inline constexpr auto kLongestOverdueGap = 1s;
// The step between hurried frames. Matroska and FLV count milliseconds, and need times to differ.
inline constexpr auto kShortestTimestampStep = 1ms;

// Any of the above in GStreamer's unit.
constexpr int64_t in_ns(std::chrono::nanoseconds limit) {
  return limit.count();
}

}  // namespace cudaipc::gst::element_time_limits
