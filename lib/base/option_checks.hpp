#pragma once

#include <cstdint>
#include <string>

#include "base/error.hpp"

namespace cudaipc {

inline void check_range(const char* option, int64_t value, int64_t lowest, int64_t highest) {
  if (value >= lowest && value <= highest) return;
  throw Error(Errc::InvalidArgument, std::string(option) + " must be from " +
                                         std::to_string(lowest) + " to " + std::to_string(highest) +
                                         ", not " + std::to_string(value) + ".");
}

// `what` begins the error's sentence.
inline void check_size(const char* what, size_t size, size_t limit) {
  if (size <= limit) return;
  throw Error(Errc::InvalidArgument, std::string(what) + " of " + byte_count_text(size) +
                                         " is past the limit of " + byte_count_text(limit) +
                                         ". Send less, or send it as a frame.");
}

}  // namespace cudaipc
