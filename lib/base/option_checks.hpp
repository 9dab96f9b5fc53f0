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

}  // namespace cudaipc
