#pragma once

#include <cstdint>
#include <random>

namespace cudaipc {

// A number that is never 0, and that no other process is likely to draw.
inline uint64_t random_id() {
  std::random_device source;
  return (uint64_t{source()} << 32) | source() | 1U;
}

}  // namespace cudaipc
