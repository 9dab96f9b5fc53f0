#pragma once

#include <concepts>

namespace cudaipc {

template <std::unsigned_integral T>
constexpr T round_up(T value, T step) {
  return (value + step - 1) / step * step;
}

}  // namespace cudaipc
