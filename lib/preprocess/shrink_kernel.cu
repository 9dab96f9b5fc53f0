// The transform for pictures that shrink both ways with antialias, where every source pixel counts
// and the GPU is short of instructions rather than of bandwidth. After a change, run ./run kernels.
//
// A block makes a tile as the filter kernel does when it goes down first, but it works out all its
// weights beforehand. So it takes only tiles whose weights fit its tables.
#include "preprocess/kernel_strip.cuh"
#include "preprocess/kernel_tile.cuh"

namespace cudaipc::device::shrink {

constexpr int32_t kThreads = FilterBlock::kThreads;
// A source row counts towards at most this many lines. Line n of a tile uses sum n % kOpenLines.
constexpr int32_t kOpenLines = 4;

// Shared memory gives four floats in one instruction.
struct alignas(16) Four {
  float values[4];
};

// The gap puts the four lines into banks that are two Fours apart.
struct Line {
  Four strips[3 * kThreads];  // Those of red, then of green, then of blue.
  Four gap[2];
};

struct Shared {
  Line lines[kOpenLines];
  Four row_weights[ShrinkBlock::kMaxRows];    // For each sum.
  int32_t last_row[ShrinkBlock::kMaxHeight];  // Counted from the tile's first.
  float line_share[ShrinkBlock::kMaxHeight];
  // Each output column has the same number of these, for the strips from its `first_strip` on.
  Four column_weights[ShrinkBlock::kMaxStripWeights];
  int32_t first_strip[ShrinkBlock::kMaxWidth];
  float column_share[ShrinkBlock::kMaxWidth];
};

// Calls `keep` with each tap and its weight, and returns what makes the weights add up to 1.
template <typename Keep>
CUDAIPC_INLINE float weigh(const FilterJob& filter, const Axis& axis, Taps taps, const Keep& keep) {
  float total = 0;
  float distance = taps.first_distance;
#pragma unroll 2
  for (int32_t tap = taps.first; tap <= taps.last; ++tap, ++distance) {
    const float weight = weight_at(filter, distance * axis.distance_scale);
    keep(tap, weight);
    total += weight;
  }
  return 1 / total;
}

CUDAIPC_INLINE void fill_tables(const FilterJob& filter, const RowJob& row, const Tile& tile,
                                int32_t first_row, Shared& shared) {
  on_each_thread<kThreads>([&](int32_t thread) {
    for (int32_t i = thread; i < ShrinkBlock::kMaxRows; i += kThreads) shared.row_weights[i] = {};
    for (int32_t i = thread; i < ShrinkBlock::kMaxStripWeights; i += kThreads) {
      shared.column_weights[i] = {};
    }
    if (thread < ShrinkBlock::kMaxHeight) shared.last_row[thread] = -1;
    // A strip past the tile has no weight, but must not be a NaN.
    for (Line& line : shared.lines) {
      for (int32_t channel = 0; channel < 3; ++channel)
        line.strips[channel * kThreads + thread] = {};
    }
  });
  const int32_t strips = strips_for(filter, row.x);
  on_each_thread<kThreads>([&](int32_t thread) {
#pragma unroll 1
    for (int32_t x = thread; x < tile.right - tile.left; x += kThreads) {
      const Taps taps = taps_of(filter, row.x, tile.left + x);
      const int32_t first =
          least((taps.first - tile.first_column) / kStripWidth, kThreads - strips);
      shared.first_strip[x] = first;
      shared.column_share[x] = weigh(filter, row.x, taps, [&](int32_t tap, float weight) {
        const uint32_t column = tap - tile.first_column;
        shared.column_weights[x * strips + column / 4 - first].values[column % 4] = weight;
      });
    }
    // The last threads are the least likely to have had a column.
    if (const int32_t y = kThreads - 1 - thread; y < tile.bottom - tile.top) {
      const Taps taps = taps_of(filter, row.y, tile.top + y);
      shared.last_row[y] = taps.last - first_row;
      shared.line_share[y] = weigh(filter, row.y, taps, [&](int32_t tap, float weight) {
        shared.row_weights[tap - first_row].values[y % kOpenLines] = weight;
      });
    }
  });
}

// One thread's way down its strip.
struct VerticalPass {
  Strip strip;
  int32_t rows_done;
  Four sums[kOpenLines][3];

  template <typename Source>
  CUDAIPC_INLINE void add_row(const Source& reader, const RowJob& row, Four weights) {
    Pixel pixels[kStripWidth];
    strip.read(reader, row, strip.next_row + 1, pixels);
#pragma unroll
    for (int32_t line = 0; line < kOpenLines; ++line) {
#pragma unroll
      for (int32_t i = 0; i < kStripWidth; ++i) {
        sums[line][0].values[i] += pixels[i].r * weights.values[line];
        sums[line][1].values[i] += pixels[i].g * weights.values[line];
        sums[line][2].values[i] += pixels[i].b * weights.values[line];
      }
    }
  }
};

CUDAIPC_INLINE float add_products(float sum, Four samples, Four weights) {
#pragma unroll
  for (int32_t i = 0; i < 4; ++i) sum += samples.values[i] * weights.values[i];
  return sum;
}

// Shared memory serves eight threads at a time, which have the four lines of two columns. One
// column takes the odd strip of each pair first, so that no two of them meet in a bank.
CUDAIPC_INLINE Pixel filter_across(const Shared& shared, int32_t strips, int32_t x, int32_t y) {
  const int32_t first = shared.first_strip[x];
  const int32_t odd = (first + x) & 1;
  const Four* line = shared.lines[y & (kOpenLines - 1)].strips;
  const Four* samples[2] = {&line[first + odd], &line[first + 1 - odd]};
  const Four* weights[2] = {&shared.column_weights[x * strips + odd],
                            &shared.column_weights[x * strips + 1 - odd]};
  Pixel sum{};
#pragma unroll 1
  for (int32_t pair = 0; pair < strips; pair += 2) {
#pragma unroll
    for (int32_t half = 0; half < 2; ++half) {
      const Four weight = *weights[half];
      sum = {add_products(sum.r, samples[half][0], weight),
             add_products(sum.g, samples[half][kThreads], weight),
             add_products(sum.b, samples[half][2 * kThreads], weight)};
      samples[half] += 2;
      weights[half] += 2;
    }
  }
  const float share = shared.column_share[x] * shared.line_share[y];
  return {sum.r * share, sum.g * share, sum.b * share};
}

template <typename Source>
CUDAIPC_INLINE void shrink_tile(const Source& reader, const OutputJob& output, const RowJob& row,
                                const Tile& tile, int32_t first_row, Shared& shared) {
  const int32_t height = tile.bottom - tile.top;
  const int32_t strips = strips_for(output.filter, row.x);
  PerThread<kThreads, VerticalPass> passes;
  on_each_thread<kThreads>([&](int32_t thread) {
    VerticalPass& pass = passes[thread] = {};
    pass.strip.start(tile.first_column + thread * kStripWidth);
    if (pass.strip.left <= tile.last_column) pass.strip.seek(reader, row, first_row);
  });
#pragma unroll 1
  for (int32_t top = 0; top < height; top += kOpenLines) {
    on_each_thread<kThreads>([&](int32_t thread) {
      VerticalPass& pass = passes[thread];
      if (pass.strip.left > tile.last_column) return;
      const int32_t rows = shared.last_row[least(top + kOpenLines, height) - 1] + 1;
      pass.strip.prefetch_rows(reader, rows - pass.rows_done);
#pragma unroll
      for (int32_t line = 0; line < kOpenLines; ++line) {
        const int32_t last_row = shared.last_row[top + line];
#pragma unroll 1
        for (; pass.rows_done <= last_row; ++pass.rows_done) {
          pass.add_row(reader, row, shared.row_weights[pass.rows_done]);
        }
#pragma unroll
        for (int32_t channel = 0; channel < 3; ++channel) {
          shared.lines[line].strips[channel * kThreads + thread] = pass.sums[line][channel];
          pass.sums[line][channel] = {};
        }
      }
    });
    on_each_thread<kThreads>([&](uint32_t thread) {
      const int32_t y = top + thread % kOpenLines;
      if (y >= height) return;
#pragma unroll 1
      for (int32_t x = thread / kOpenLines; x < tile.right - tile.left;
           x += kThreads / kOpenLines) {
        store_pixel(output, row, tile.left + x, tile.top + y, filter_across(shared, strips, x, y));
      }
    });
  }
}

}  // namespace cudaipc::device::shrink

extern "C" __global__ void __launch_bounds__(cudaipc::FilterBlock::kThreads,
                                             cudaipc::FilterBlock::kResidentBlocks)
    cudaipc_shrink(const cudaipc::OutputJob output) {
  namespace device = cudaipc::device;
  __shared__ device::shrink::Shared shared;
  device::with_tile(output, [&](const cudaipc::RowJob& row, const device::Tile& tile) {
    const int32_t first_row = taps_of(output.filter, row.y, tile.top).first;
    fill_tables(output.filter, row, tile, first_row, shared);
    device::with_reader(row.source, [&](auto reader) {
      shrink_tile(reader, output, row, tile, first_row, shared);
    });
  });
}
