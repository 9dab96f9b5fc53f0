#pragma once

#include <doctest/doctest.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <random>

#include "base/error.hpp"

namespace cudaipc::test {

// How long a test waits for what must happen before it gives up.
inline constexpr std::chrono::seconds kWatchdog{30};

// The same numbers from the same seed, with any standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  uint64_t below(uint64_t limit) { return engine_() % limit; }

 private:
  std::mt19937_64 engine_;
};

// The code of the Error that `step` throws, if it throws one.
template <typename Step>
std::optional<Errc> error_of(const Step& step) {
  try {
    step();
    return std::nullopt;
  } catch (const Error& error) {
    return error.code();
  }
}

}  // namespace cudaipc::test
