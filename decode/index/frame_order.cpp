#include "index/frame_order.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <tuple>

namespace cudaipc::decode {
namespace {

// No codec moves a picture this far from its place in the file.
constexpr int64_t kFurthestMove = 64;

size_t count_faults(std::span<const int64_t> times) {
  size_t faults = 0;
  for (size_t at = 0; at < times.size(); ++at) {
    faults += times[at] == kNoTime || (at > 0 && times[at] <= times[at - 1]) ? 1 : 0;
  }
  return faults;
}

// Some containers have only decoding times, or give those as presentation times. The k-th frame
// then takes the time of the k-th packet.
std::vector<int64_t> best_stated_times(std::span<const ScannedPacket> packets,
                                       std::span<const uint32_t> frames) {
  std::vector<uint32_t> as_stored(frames.begin(), frames.end());
  std::ranges::sort(as_stored);
  const auto times_of = [&](std::span<const uint32_t> order, int64_t ScannedPacket::* field) {
    std::vector<int64_t> times(order.size());
    std::ranges::transform(order, times.begin(), [&](uint32_t at) { return packets[at].*field; });
    return times;
  };
  std::vector<int64_t> best = times_of(frames, &ScannedPacket::pts);
  for (const auto field : {&ScannedPacket::pts, &ScannedPacket::dts}) {
    if (count_faults(best) == 0) break;
    std::vector<int64_t> other = times_of(as_stored, field);
    if (count_faults(other) < count_faults(best)) best = std::move(other);
  }
  return best;
}

}  // namespace

std::optional<std::vector<uint32_t>> predict_order(std::span<const ScannedPacket> packets,
                                                   uint32_t first) {
  std::vector<uint32_t> stored;
  bool drops_earlier = false;
  for (uint32_t number = first; number < packets.size(); ++number) {
    if (packets[number].is_irregular) return std::nullopt;
    drops_earlier |= number > 0 && packets[number].drops_earlier;
    if (packets[number].has_picture) stored.push_back(number);
  }
  const auto key = [&](uint32_t at) { return std::tie(packets[at].epoch, packets[at].rank); };
  std::vector<uint32_t> order = stored;
  std::ranges::sort(order, {}, key);
  if (std::ranges::adjacent_find(order, {}, key) != order.end()) return std::nullopt;
  for (size_t at = 1; at < order.size(); ++at) {
    if (packets[order[at]].is_bidirectional && !packets[order[at - 1]].is_bidirectional) {
      std::swap(order[at - 1], order[at]);
    }
  }
  for (size_t at = 0; at < order.size(); ++at) {
    const int64_t place = std::ranges::lower_bound(stored, order[at]) - stored.begin();
    if (std::abs(place - static_cast<int64_t>(at)) > kFurthestMove) return std::nullopt;
  }
  if (drops_earlier && order != stored) return std::nullopt;
  return order;
}

int reorder_depth(std::span<const uint32_t> order) {
  int64_t deepest = 0;
  for (size_t at = 0; at < order.size(); ++at) {
    const auto later = order.subspan(at, std::min<size_t>(order.size() - at, kFurthestMove));
    deepest = std::max(
        deepest, std::ranges::count_if(later, [&](uint32_t packet) { return packet < order[at]; }));
  }
  return static_cast<int>(deepest);
}

std::vector<uint64_t> rising_times(std::span<const ScannedPacket> packets,
                                   std::span<const uint32_t> frames, double seconds_per_tick,
                                   uint64_t period) {
  constexpr long double kLatest = 1e18L;  // About 30 years. A later time is a damaged one.
  const std::vector<int64_t> stated = best_stated_times(packets, frames);
  std::vector<uint64_t> times(frames.size());
  // A frame's time is counted from the last frame whose time had to be made up.
  int64_t base_stated = kNoTime;
  uint64_t base = 0;
  for (size_t at = 0; at < frames.size(); ++at) {
    times[at] = at == 0 ? 0 : times[at - 1] + period;
    if (stated[at] == kNoTime) continue;
    const long double ticks = static_cast<long double>(stated[at]) - base_stated;
    const long double time = base + std::round(ticks * seconds_per_tick * 1e9L);
    if (base_stated != kNoTime && time > times[at - 1] && time < kLatest) {
      times[at] = static_cast<uint64_t>(time);
    } else {
      base_stated = stated[at];
      base = times[at];
    }
  }
  return times;
}

}  // namespace cudaipc::decode
