// The transform for filters of any width. After a change, run ./run kernels.
//
// A block makes a tile of the output. Each thread first goes down four columns of the source and
// filters them vertically in its registers, so that a pixel is loaded and converted once. After
// every few lines the block filters those horizontally, through shared memory. Where Pillow's
// order of passes shows in the result, a slower path goes across first.
#include "preprocess/kernel_strip.cuh"
#include "preprocess/kernel_tile.cuh"

namespace cudaipc::device {

constexpr int32_t kThreads = FilterBlock::kThreads;
constexpr int32_t kLines = FilterBlock::kLinesAtOnce;
constexpr int32_t kOpenLines = 8;  // Lines that are summed at once when going across first.

// Threads read these lines with a stride, so a gap after every 32 columns spreads them over the
// banks.
CUDAIPC_INLINE int32_t shared_column(int32_t column) {
  return column + (column >> 5);
}

using SharedLine = float[3][FilterBlock::kColumns + FilterBlock::kColumns / 32];

struct FilterShared {
  SharedLine lines[kLines];
  // Sums so far, where one output has more taps than a block has columns. The last is the weight.
  float carried[FilterBlock::kMaxHeight][4];
  // What each of `lines` counts towards each open line, when going across first.
  float weights[kLines][kOpenLines];
  // Their sums so far. These are the same for every column, so they take no thread's registers.
  float weight_sums[kLines][kOpenLines];
};

template <typename Change>
CUDAIPC_INLINE void write_strip(const Pixel (&pixels)[kStripWidth], int32_t thread,
                                SharedLine& line, const Change& change) {
#pragma unroll
  for (int32_t i = 0; i < kStripWidth; ++i) {
    const int32_t column = shared_column(thread * kStripWidth) + i;
    line[0][column] = change(pixels[i].r);
    line[1][column] = change(pixels[i].g);
    line[2][column] = change(pixels[i].b);
  }
}

CUDAIPC_INLINE Pixel divided(Pixel sum, float weights) {
  const float share = 1 / weights;
  return {sum.r * share, sum.g * share, sum.b * share};
}

// Filters a Strip vertically. With a widened filter, the source rows between the positions of lines
// n and n + 1 count towards lines n - 1 to n + 2, so four sums are open at a time. Otherwise each
// line reads its own few rows into the first sum.
struct VerticalPass {
  Strip strip;
  Pixel sums[4][kStripWidth];
  float weights[4];
  int32_t next_line;  // The one that the first sum is for.

  template <typename Source>
  CUDAIPC_INLINE void add_row(const Source& reader, const RowJob& row, int32_t next_row,
                              const float (&weight)[4]) {
    Pixel pixels[kStripWidth];
    strip.read(reader, row, next_row, pixels);
#pragma unroll
    for (int32_t line = 0; line < 4; ++line) {
      weights[line] += weight[line];
#pragma unroll
      for (int32_t i = 0; i < kStripWidth; ++i)
        add_weighted(sums[line][i], pixels[i], weight[line]);
    }
  }

  // Adds the rows that complete the first sum. `rows` are all that the tile needs.
  template <typename Source>
  CUDAIPC_INLINE void complete_line(const Source& reader, const FilterJob& filter,
                                    const RowJob& row, Taps rows) {
    const Axis& axis = row.y;
    const bool is_wide = is_widened(filter, axis);
    const float scale = axis.distance_scale;
    Taps taps;
    if (is_wide) {
      const int64_t position = position_of(axis, next_line + 1);
      taps.first = most(pixel_at_or_after(position), rows.first);
      taps.last = least(pixel_at_or_after(position + axis.step) - 1, rows.last);
      taps.first_distance =
          static_cast<float>(taps.first - pixel_at_or_before(position)) - fraction_of(position);
    } else {
      taps = taps_of(filter, axis, next_line);
    }
    if (taps.first > taps.last) return;
    strip.seek(reader, row, within(taps.first, axis.first, axis.last));
    strip.prefetch_rows(reader, taps.last - taps.first + 1);
    float distance = taps.first_distance;
#pragma unroll 1
    for (int32_t y = taps.first; y <= taps.last; ++y, ++distance) {
      float weight[4] = {};
      if (is_wide) {
        const float after = distance * scale;
        const float outer = filter.outer * after * (1 - after);
        weight[3] = outer * after;
        weight[0] = outer - weight[3];
        weight[1] = inner_weight(filter, after);
        weight[2] = 1 - outer - weight[1];
      } else {
        weight[0] = weight_at(filter, distance);
      }
      add_row(reader, row, within(y + 1, axis.first, axis.last), weight);
    }
  }

  CUDAIPC_INLINE void write_line(SharedLine& line, int32_t thread, bool clips) const {
    const float share = 1 / weights[0];
    if (clips) {
      write_strip(sums[0], thread, line, [&](float sum) { return saturate(sum * share); });
    } else {
      write_strip(sums[0], thread, line, [&](float sum) { return sum * share; });
    }
  }

  CUDAIPC_INLINE void shift() {
    ++next_line;
#pragma unroll
    for (int32_t line = 0; line < 4; ++line) {
      weights[line] = line < 3 ? weights[(line + 1) % 4] : 0;
#pragma unroll
      for (int32_t i = 0; i < kStripWidth; ++i) {
        sums[line][i] = line < 3 ? sums[(line + 1) % 4][i] : Pixel{};
      }
    }
  }
};

// One output column of the lines in shared memory, before it is divided by its weights.
struct Across {
  Pixel sums[kLines] = {};
  float weights = 0;

  // The lines start at source column `start`. Only the taps from `first` to `last` are added.
  CUDAIPC_INLINE Across(const FilterJob& filter, const Axis& axis, Taps taps, int32_t first,
                        int32_t last, int32_t start, const FilterShared& shared) {
    const float scale = axis.distance_scale;
    float distance = taps.first_distance + static_cast<float>(first - taps.first);
#pragma unroll 2
    for (int32_t tap = first; tap <= last; ++tap, ++distance) {
      const float weight = weight_at(filter, distance * scale);
      const int32_t column = shared_column(within(tap, axis.first, axis.last) - start);
      weights += weight;
#pragma unroll
      for (int32_t i = 0; i < kLines; ++i) {
        const SharedLine& line = shared.lines[i];
        add_weighted(sums[i], {line[0][column], line[1][column], line[2][column]}, weight);
      }
    }
  }
};

// Registers cannot be indexed, so a loop that is not unrolled takes from the front.
template <typename T, int32_t kCount>
CUDAIPC_INLINE T take_first(T (&values)[kCount]) {
  const T first = values[0];
#pragma unroll
  for (int32_t i = 1; i < kCount; ++i) values[i - 1] = values[i];
  return first;
}

CUDAIPC_INLINE void finish_column(const OutputJob& output, const RowJob& row, const Tile& tile,
                                  int32_t start, int32_t x, int32_t top, FilterShared& shared) {
  const Taps taps = taps_of(output.filter, row.x, x);
  const bool is_first = start == tile.first_column;
  const bool is_last = start + FilterBlock::kColumns > tile.last_column;
  Across across(output.filter, row.x, taps, is_first ? taps.first : start,
                is_last ? taps.last : start + FilterBlock::kColumns - 1, start, shared);
#pragma unroll 1
  for (int32_t y = top; y < least(top + kLines, tile.bottom); ++y) {
    const Pixel pixel = take_first(across.sums);
    float sum[4] = {pixel.r, pixel.g, pixel.b, across.weights};
    if (!is_first || !is_last) {
      float (&carried)[4] = shared.carried[y - tile.top];
#pragma unroll
      for (int32_t i = 0; i < 4; ++i) carried[i] = sum[i] += is_first ? 0 : carried[i];
    }
    if (is_last) store_pixel(output, row, x, y, divided({sum[0], sum[1], sum[2]}, sum[3]));
  }
}

// Takes a block's width of source columns, from `start` on.
template <typename Source>
CUDAIPC_INLINE void filter_down_first(const Source& reader, const OutputJob& output,
                                      const RowJob& row, const Tile& tile, int32_t start,
                                      FilterShared& shared) {
  const Taps rows = rows_for(output.filter, row.y, tile.top, tile.bottom);
  PerThread<kThreads, VerticalPass> passes;
  on_each_thread<kThreads>([&](int32_t thread) {
    VerticalPass& pass = passes[thread] = {};
    pass.strip.start(start + thread * kStripWidth);
    pass.next_line = is_widened(output.filter, row.y) ? tile.top - 3 : tile.top;
  });
#pragma unroll 1
  for (int32_t top = tile.top; top < tile.bottom; top += kLines) {
    on_each_thread<kThreads>([&](int32_t thread) {
      VerticalPass& pass = passes[thread];
      if (pass.strip.left > tile.last_column) return;
#pragma unroll 1
      for (; pass.next_line < least(top + kLines, tile.bottom); pass.shift()) {
        pass.complete_line(reader, output.filter, row, rows);
        if (pass.next_line < top) continue;
        pass.write_line(shared.lines[pass.next_line - top], thread,
                        row.passes == Passes::DownClipAcross);
      }
    });
    on_each_thread<kThreads>([&](int32_t thread) {
#pragma unroll 1
      for (int32_t x = tile.left + thread; x < tile.right; x += kThreads) {
        finish_column(output, row, tile, start, x, top, shared);
      }
    });
  }
}

// Makes up to kOpenLines lines from `top` on. The tile has at most one column for each thread, and
// all their taps fit the block's columns.
CUDAIPC_INLINE void filter_across_first(const OutputJob& output, const RowJob& row,
                                        const Tile& tile, int32_t top, FilterShared& shared) {
  struct Column {
    Pixel sums[kOpenLines] = {};
  };
  const FilterJob& filter = output.filter;
  const int32_t bottom = least(top + kOpenLines, tile.bottom);
  const Taps rows = rows_for(filter, row.y, top, bottom);
  // Where half of the threads span the tile, each half reads half of the lines.
  const int32_t teams = tile.last_column - tile.first_column < FilterBlock::kColumns / 2 ? 2 : 1;
  PerThread<kThreads, Column> columns;
#pragma unroll 1
  for (int32_t first_row = rows.first; first_row <= rows.last; first_row += kLines) {
    on_each_thread<kThreads>([&](int32_t thread) {
      // The last threads are the least likely to have columns to read.
      if (const int32_t i = kThreads - 1 - thread; i < kLines * kOpenLines) {
        const Taps taps = taps_of(filter, row.y, top + i % kOpenLines);
        const int32_t y = first_row + i / kOpenLines;
        const float distance = taps.first_distance + static_cast<float>(y - taps.first);
        const bool is_tap = y >= taps.first && y <= taps.last;
        const float weight = is_tap ? weight_at(filter, distance * row.y.distance_scale) : 0;
        shared.weights[i / kOpenLines][i % kOpenLines] = weight;
        float& sum = shared.weight_sums[i / kOpenLines][i % kOpenLines];
        sum = first_row == rows.first ? weight : sum + weight;
      }
      const int32_t place = thread & (kThreads / teams - 1);
      const int32_t first_line = thread == place ? 0 : kLines / 2;
      const int32_t end_line = first_line + kLines / teams;
      Strip strip;
      strip.start(tile.first_column + place * kStripWidth);
      if (strip.left > tile.last_column) return;
      with_reader(row.source, [&](auto reader) {
        strip.seek(reader, row, least(first_row + first_line, rows.last));
        strip.prefetch_rows(reader, end_line - first_line);
#pragma unroll 1
        for (int32_t i = first_line; i < end_line; ++i) {
          Pixel pixels[kStripWidth];
          strip.read(reader, row, least(first_row + i + 1, rows.last), pixels);
          write_strip(pixels, place, shared.lines[i], [](float value) { return value; });
        }
      });
    });
    on_each_thread<kThreads>([&](int32_t thread) {
      if (tile.left + thread >= tile.right) return;
      const Taps taps = taps_of(filter, row.x, tile.left + thread);
      const Across across(filter, row.x, taps, taps.first, taps.last, tile.first_column, shared);
      Column& column = columns[thread];
#pragma unroll
      for (int32_t i = 0; i < kLines; ++i) {
        const Pixel pixel = divided(across.sums[i], across.weights);
        const Pixel clipped{saturate(pixel.r), saturate(pixel.g), saturate(pixel.b)};
#pragma unroll
        for (int32_t line = 0; line < kOpenLines; ++line) {
          add_weighted(column.sums[line], clipped, shared.weights[i][line]);
        }
      }
    });
  }
  on_each_thread<kThreads>([&](int32_t thread) {
    Column& column = columns[thread];
#pragma unroll 1
    for (int32_t y = top; y < bottom && tile.left + thread < tile.right; ++y) {
      float weights = 0;
#pragma unroll
      for (const auto& sums : shared.weight_sums) weights += sums[y - top];
      store_pixel(output, row, tile.left + thread, y, divided(take_first(column.sums), weights));
    }
  });
}

CUDAIPC_INLINE void filter_tile(const OutputJob& output, const RowJob& row, const Tile& tile,
                                FilterShared& shared) {
  if (row.passes == Passes::AcrossClipDown) {
#pragma unroll 1
    for (int32_t y = tile.top; y < tile.bottom; y += kOpenLines) {
      filter_across_first(output, row, tile, y, shared);
    }
    return;
  }
#pragma unroll 1
  for (int32_t x = tile.first_column; x <= tile.last_column; x += FilterBlock::kColumns) {
    with_reader(row.source,
                [&](auto reader) { filter_down_first(reader, output, row, tile, x, shared); });
  }
}

}  // namespace cudaipc::device

extern "C" __global__ void __launch_bounds__(cudaipc::FilterBlock::kThreads,
                                             cudaipc::FilterBlock::kResidentBlocks)
    cudaipc_filter(const cudaipc::OutputJob output) {
  __shared__ cudaipc::device::FilterShared shared;
  cudaipc::device::with_tile(output,
                             [&](const cudaipc::RowJob& row, const cudaipc::device::Tile& tile) {
                               filter_tile(output, row, tile, shared);
                             });
}
