#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/byte_codec.hpp"
#include "wire/stream.hpp"

// How messages of both dialects follow one another on the socket.
namespace cudaipc::wire {

enum class Type : uint8_t {
  // Stock's. Config also opens every native connection.
  Config = 1,
  NeedData = 2,
  HaveData = 3,
  ReadDone = 4,
  ReleaseData = 5,
  HaveMmapData = 6,
  ReleaseMmapData = 7,
  Eos = 8,
  Fin = 9,
  // From a native consumer.
  Hello = 32,
  Inspect = 33,
  Wake = 34,
  Leave = 35,
  Unmapped = 36,
  Await = 37,
  Fetch = 38,
  Release = 39,
  FetchMany = 40,
  Locate = 45,
  Pin = 46,
  Unpin = 47,
  FetchPinned = 48,
  // From a native producer.
  Welcome = 64,
  Report = 65,
  Format = 66,
  Region = 67,
  Retire = 68,
  Event = 69,
  Metas = 70,
  End = 71,
  Resume = 72,
  Progress = 73,
  Stored = 74,
  FetchFailed = 75,
  Span = 80,
};

inline bool is_native(Type type) {
  return type >= Type::Hello;
}

struct Message {
  Type type{};
  std::span<const std::byte> payload;
  size_t wire_size = 0;
};

// The first message in `input`, once all of it is there. Throws Errc::Protocol for a bad header.
std::optional<Message> first_message(std::span<const std::byte> input);

// Puts the header before a payload.
Bytes frame_message(Type type, std::span<const std::byte> payload = {});

}  // namespace cudaipc::wire
