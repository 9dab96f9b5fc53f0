// Which source pixels make an output, for the CPU and the GPU alike. After a change, run
// ./run kernels.
//
// Each source pixel is first turned into RGB, with bilinear chroma, and clipped. Those pixels are
// resized and clipped again, and then normalised.
#pragma once

#include "preprocess/jobs.hpp"

#ifndef __CUDACC__
#include <cmath>
#endif

#ifndef CUDAIPC_INLINE
#define CUDAIPC_INLINE inline
#endif

namespace cudaipc {

template <typename T>
CUDAIPC_INLINE T least(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
CUDAIPC_INLINE T most(T a, T b) {
  return a < b ? b : a;
}

CUDAIPC_INLINE int32_t within(int32_t value, int32_t first, int32_t last) {
  return least(most(value, first), last);
}

CUDAIPC_INLINE int64_t position_of(const Axis& axis, int32_t output) {
  return axis.origin + output * axis.step;
}

CUDAIPC_INLINE int32_t pixel_at_or_before(int64_t position) {
  return static_cast<int32_t>(position >> kPositionBits);
}

CUDAIPC_INLINE int32_t pixel_at_or_after(int64_t position) {
  return pixel_at_or_before(position + kOnePixel - 1);
}

CUDAIPC_INLINE float fraction_of(int64_t position) {
  return static_cast<float>(static_cast<uint32_t>(position)) * (1.0F / kOnePixel);
}

// Filters

// Whether the filter is stretched over more source pixels, so that every one of them counts.
CUDAIPC_INLINE bool is_widened(const FilterJob& filter, const Axis& axis) {
  return filter.antialias != 0 && axis.step > kOnePixel;
}

// How far from an output's position the filter ends.
CUDAIPC_INLINE int64_t reach_of(const FilterJob& filter, const Axis& axis) {
  return filter.radius * (is_widened(filter, axis) ? axis.step : kOnePixel);
}

// The source pixels that make one output. Without antialias, they may lie beyond the edges.
struct Taps {
  int32_t first;
  int32_t last;
  float first_distance;  // From the output's position, in source pixels.
};

CUDAIPC_INLINE Taps taps_of(const FilterJob& filter, const Axis& axis, int32_t output) {
  const int64_t position = position_of(axis, output);
  const int64_t reach = reach_of(filter, axis);
  int32_t first = pixel_at_or_before(position - reach) + 1;
  int32_t last = pixel_at_or_after(position + reach) - 1;
  if (filter.antialias != 0) {
    first = most(first, axis.first);
    last = least(last, axis.last);
  }
  return {first, last,
          static_cast<float>(first - pixel_at_or_before(position)) - fraction_of(position)};
}

// The most taps that one output of a widened filter has.
CUDAIPC_INLINE int32_t most_taps(const FilterJob& filter, const Axis& axis) {
  return pixel_at_or_after(2 * filter.radius * axis.step);
}

// An even number of strips of four columns that holds those taps, wherever they start.
CUDAIPC_INLINE int32_t strips_for(const FilterJob& filter, const Axis& axis) {
  return (most_taps(filter, axis) + 3 + 7) / 8 * 2;
}

CUDAIPC_INLINE float inner_weight(const FilterJob& filter, float distance) {
  return ((filter.cubic * distance + filter.square) * distance + filter.linear) * distance + 1;
}

// The distance must be within the filter's radius. Divide the weights by their sum.
CUDAIPC_INLINE float weight_at(const FilterJob& filter, float signed_distance) {
  // Each part is 0 where the other applies, so the GPU needs no branch.
  const float distance = fabsf(signed_distance);
  const float beyond = fmaxf(distance - 1, 0);
  return inner_weight(filter, fminf(distance, 1)) +
         filter.outer * beyond * (1 - beyond) * (1 - beyond);
}

// Chroma

CUDAIPC_INLINE bool is_yuv(const ColourMatrix& matrix) {
  return matrix.red_v != 0;
}

// A place between two chroma samples. The first may be -1, and the second past the last.
struct ChromaTap {
  int32_t first;
  int32_t quarters;  // Of the way to the second.
  float second_weight;
};

CUDAIPC_INLINE ChromaTap chroma_tap(int32_t quarters) {
  return {quarters >> 2, quarters & 3, static_cast<float>(quarters & 3) * 0.25F};
}

CUDAIPC_INLINE ChromaTap chroma_column_of(const SourceJob& source, int32_t x) {
  return chroma_tap(2 * x - source.chroma_left);
}

CUDAIPC_INLINE ChromaTap chroma_row_of(const SourceJob& source, int32_t y) {
  return chroma_tap(source.chroma_row_step * y - source.chroma_top);
}

}  // namespace cudaipc
