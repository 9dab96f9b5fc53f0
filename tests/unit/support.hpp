#pragma once

#include <doctest/doctest.h>

#include <cstdint>
#include <optional>
#include <random>

#include "base/error.hpp"

namespace cudaipc::test {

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
