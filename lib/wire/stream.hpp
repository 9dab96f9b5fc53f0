#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/export.hpp"
#include "format/frame_info.hpp"

// The plain values that describe a stream. Enumerators keep their numbers: they are on the wire.
namespace cudaipc {

enum class Transport : uint8_t { Legacy = 0, Mmap = 1, Host = 3 };
enum class Delivery : uint8_t { Latest = 0, Lossless = 1, Store = 2 };

CUDAIPC_EXPORT const char* name_of(Transport transport);
CUDAIPC_EXPORT const char* name_of(Delivery delivery);

using GpuUuid = std::array<uint8_t, 16>;
using LegacyHandle = std::array<std::byte, 64>;

// Something that happens between two frames. The library keeps its place but does not read it.
struct Event {
  uint32_t type = 0;       // A GstEventType.
  std::string sticky_key;  // If not empty, late joiners get the newest event with this key.
  std::string text;
};

// The frames from `first` up to, but not including, `stop`.
struct IndexSpan {
  uint64_t first = 0;
  uint64_t stop = 0;

  [[nodiscard]] bool empty() const { return first >= stop; }
  [[nodiscard]] bool contains(uint64_t index) const { return index >= first && index < stop; }
  bool operator==(const IndexSpan&) const = default;
};

// How a producer's frames have been coming lately.
struct Activity {
  uint64_t frame_age = 0;  // Nanoseconds since the last frame was published.
  double rate = 0;         // Frames a second.
};

struct ConsumerStats {
  int32_t pid = 0;      // 0 if it lives in a PID namespace that the producer cannot see.
  std::string program;  // As the consumer gave it; empty for a stock source.
  bool stock = false;
  Delivery delivery = Delivery::Latest;
  uint64_t sent = 0;  // Frames that it has taken.
  uint64_t dropped = 0;
  uint64_t queued = 0;  // Frames that wait for it: its lag.
  uint64_t held = 0;
  uint64_t imports = 0;  // Regions that it was given.
};

struct PublisherStats {
  Transport transport = Transport::Host;
  std::string caps;  // Empty until the producer has any.
  bool finished = false;
  uint64_t published = 0;
  uint64_t sent = 0;  // This and `dropped` add up all consumers, past ones too.
  uint64_t dropped = 0;
  uint64_t copied = 0;
  uint64_t evicted = 0;
  uint64_t regions = 0;
  uint64_t bytes = 0;    // In all regions.
  uint64_t history = 0;  // Frames kept for access by index.
  std::vector<ConsumerStats> consumers;
  // Nothing before the first frame, and from a producer of version 1.0.0.
  std::optional<Activity> activity = std::nullopt;
};

inline const char* protocol_name(bool stock) {
  return stock ? "stock" : "cudaipc-1";
}

}  // namespace cudaipc
