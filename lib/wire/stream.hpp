#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

// The plain values that describe a stream. Enumerators keep their numbers: they are on the wire.
namespace cudaipc {

enum class Transport : uint8_t { Legacy = 0, Mmap = 1, Host = 3 };
enum class Delivery : uint8_t { Latest = 0, Lossless = 1, Store = 2 };

const char* name_of(Transport transport);
const char* name_of(Delivery delivery);

using Bytes = std::vector<std::byte>;
using GpuUuid = std::array<uint8_t, 16>;
using LegacyHandle = std::array<std::byte, 64>;

inline constexpr uint64_t kNone = UINT64_MAX;  // No time or offset, as in GStreamer.

// All that travels with a frame, apart from its pixels. Times are nanoseconds.
struct FrameInfo {
  uint64_t index = 0;           // Counts the producer's frames from 0; the Publisher sets it.
  uint64_t clock_time = kNone;  // When it is due, on CLOCK_MONOTONIC; by default, when published.
  uint64_t pts = kNone;
  uint64_t dts = kNone;
  uint64_t duration = kNone;
  uint64_t offset = kNone;
  uint64_t offset_end = kNone;
  uint32_t flags = 0;  // GstBufferFlags and GstVideoBufferFlags.
  Bytes metas;         // See wire/metas.hpp.
};

// Something that happens between two frames. The library keeps its place but does not read it.
struct Event {
  uint32_t type = 0;       // A GstEventType.
  std::string sticky_key;  // If not empty, late joiners get the newest event with this key.
  std::string text;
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
};

inline const char* protocol_name(bool stock) {
  return stock ? "stock" : "cudaipc-1";
}

}  // namespace cudaipc
