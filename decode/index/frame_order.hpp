#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

// From what is known of each packet to the order and the times of frames, as pure functions.
namespace cudaipc::decode {

inline constexpr int64_t kNoTime = INT64_MIN;

// What is learnt of a packet while a file is indexed, beyond what the index keeps.
struct ScannedPacket {
  int64_t pts = kNoTime;
  int64_t dts = kNoTime;
  // Pictures are shown in the order of these two, but for those that are bidirectional.
  uint32_t epoch = 0;
  int64_t rank = 0;
  bool has_picture = false;
  bool is_bidirectional = false;  // It is shown before the last picture that is not.
  bool is_discarded = false;      // An edit list hides it.
  bool is_irregular = false;
  bool drops_earlier = false;
};

// The packets from `first` on that have pictures, in the order of display. Nothing if their headers
// leave that in doubt.
std::optional<std::vector<uint32_t>> predict_order(std::span<const ScannedPacket> packets,
                                                   uint32_t first);

// The most pictures that are decoded before one and shown after it.
int reorder_depth(std::span<const uint32_t> order);

// Times in nanoseconds for the frames of those packets, which rise strictly from 0. Where the file
// has none, or they repeat or start again, a frame comes `period` after the last.
std::vector<uint64_t> rising_times(std::span<const ScannedPacket> packets,
                                   std::span<const uint32_t> frames, double seconds_per_tick,
                                   uint64_t period);

}  // namespace cudaipc::decode
