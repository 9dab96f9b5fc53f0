#pragma once

#include <optional>
#include <string>

#include "wire/framing.hpp"

// The first message of every connection: stock's CONFIG, followed by an offer of the native
// protocol that a stock source does not read.
namespace cudaipc::wire {

inline constexpr uint32_t kVersion = 1;

// What a later release can do beyond version 1. The greeting offers bits, Hello asks for some of
// them, and Welcome confirms those.
inline constexpr uint64_t kFeatureFetchMany = 1;    // FetchMany and FetchFailed.
inline constexpr uint64_t kFeatureBinaryMetas = 2;  // Metas in their binary form.
inline constexpr uint64_t kFeatureStreamInfo = 4;   // The last three fields of the Offer.
inline constexpr uint64_t kFeatureMoreFormats = 8;  // Grey, Bayer, tensors and empty frames.
inline constexpr uint64_t kFeatureSources = 16;     // A record may end with its frame's source.
inline constexpr uint64_t kFeaturePins = 128;       // Locate, Pin, Unpin, FetchPinned and Span.
inline constexpr uint64_t kAllFeatures = kFeatureFetchMany | kFeatureBinaryMetas |
                                         kFeatureStreamInfo | kFeatureMoreFormats |
                                         kFeatureSources | kFeaturePins;

struct Offer {
  uint32_t version = kVersion;  // The newest that the producer speaks; it speaks all older ones.
  uint64_t features = 0;
  uint64_t stream = 0;  // New for each run of a producer, and never 0.
  GpuUuid gpu{};
  int64_t clock_offset = 0;  // See monotonic_clock_offset().
  std::string content_id = {};
  std::string first_caps = {};
};

struct Greeting {
  int32_t pid = 0;
  Transport transport = Transport::Legacy;
  std::string caps;
  std::optional<Offer> offer;  // A stock sink makes none.
};

Bytes encode(const Greeting& greeting);
Greeting decode_greeting(std::span<const std::byte> payload);

}  // namespace cudaipc::wire
