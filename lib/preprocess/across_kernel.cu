// The transform for pictures that are filtered across, clipped and then filtered down, as Pillow
// does. After a change, run ./run kernels.
//
// A block takes a tile whose whole source fits its shared memory, so it has no rounds and few
// barriers. In both passes a thread makes a group of neighbouring outputs, which share their loads.
#include "preprocess/kernel_tile.cuh"

namespace cudaipc::device::across {

constexpr int32_t kThreads = FilterBlock::kThreads;
constexpr int32_t kSide = AcrossBlock::kSide;
constexpr int32_t kColumnsInGroup = 2;
constexpr int32_t kLinesInGroup = 4;
constexpr int32_t kFours = kSide / 4;  // Of source rows.

// Shared memory gives these in one instruction.
template <int32_t kCount>
struct alignas(4 * kCount) Floats {
  float values[kCount];
};

// Of the source. The gaps here and below spread a warp's threads over the banks.
struct Column {
  Floats<4> channels[3][kFours];
  Floats<4> gap;
};

// Of the source, once it is filtered across.
struct Row {
  Pixel pixels[kSide];
  float gap;
};

// Neighbouring outputs, and the taps that count towards any of them.
template <int32_t kSize>
struct Group {
  Floats<kSize> weights[kSide];
  Floats<kSize> shares;  // What makes each output's weights add up to 1.
  int32_t first;         // Among the tile's columns or rows.
  int32_t taps;
  Floats<kSize> gap;
};

struct Shared {
  // The rows take the place of the columns, which lets more blocks be resident.
  union {
    Column columns[AcrossBlock::kColumns];
    Row rows[kSide];
  };
  Group<kColumnsInGroup> across[kSide / kColumnsInGroup];
  Group<kLinesInGroup> down[kSide / kLinesInGroup];
};

// Works out the weights of output `index` among those from `begin` to `end`.
template <int32_t kSize>
CUDAIPC_INLINE void weigh(const FilterJob& filter, const Axis& axis, int32_t begin, int32_t end,
                          int32_t index, Group<kSize>* groups) {
  const auto taps_at = [&](int32_t i) { return taps_of(filter, axis, least(begin + i, end - 1)); };
  const Taps taps = taps_at(index);
  const int32_t first = taps_at(index & -kSize).first;
  const int32_t last = taps_at(index | (kSize - 1)).last;
  Group<kSize>& group = groups[index / kSize];
  float total = 0;
#pragma unroll 2
  for (int32_t tap = first; tap <= last; ++tap) {
    const float distance = taps.first_distance + static_cast<float>(tap - taps.first);
    const float weight = weight_at(filter, distance * axis.distance_scale);
    total += group.weights[tap - first].values[index % kSize] =
        tap < taps.first || tap > taps.last ? 0 : weight;
  }
  group.shares.values[index % kSize] = 1 / total;
  if (index % kSize != 0) return;
  group.first = first - taps_at(0).first;
  group.taps = last - first + 1;
}

// The pixels of column `x` from `top` on. Those past `last` repeat it. All their loads are under
// way before one is used, which hides their latency.
template <typename Source, int32_t kCount>
CUDAIPC_INLINE void read_pixels(const Source& reader, int32_t x, int32_t top, int32_t last,
                                Pixel (&pixels)[kCount]) {
#pragma unroll
  for (int32_t i = 0; i < kCount; ++i) {
    const int32_t y = least(top + i, last);
    if constexpr (Source::kIsSubsampled) {
      pixels[i] = reader.pixel(x, y);
    } else {
      uint32_t stored[3] = {};
#pragma unroll
      for (int32_t component = 0; component < Source::kFullComponents; ++component) {
        // With the column's part apart, each address takes an instruction less.
        const uint32_t offset = y * reader.source.row_stride[component];
        stored[component] = load<typename Source::Stored>(reader.address(component, x, 0) + offset);
      }
      pixels[i] = reader.samples_of(stored[0], stored[1], stored[2]);
    }
  }
  if constexpr (!Source::kIsSubsampled) samples_to_rgb(reader.source.colour, pixels);
}

// Several threads share a column, and each reads its `part` of the rows.
template <typename Source>
CUDAIPC_INLINE void read_column(const Source& reader, int32_t x, Taps rows, int32_t part,
                                Column& column) {
  constexpr int32_t kAtOnce = Source::kIsSubsampled ? 4 : 16;
  constexpr int32_t kParts = kThreads / AcrossBlock::kColumns;
#pragma unroll 1
  for (int32_t top = part * kAtOnce; top <= rows.last - rows.first; top += kParts * kAtOnce) {
    Pixel pixels[kAtOnce];
    read_pixels(reader, x, rows.first + top, rows.last, pixels);
#pragma unroll
    for (int32_t i = 0; i < kAtOnce; i += 4) {
      const Pixel* four = &pixels[i];
      const uint32_t at = static_cast<uint32_t>(top) / 4 + i / 4;
      column.channels[0][at] = {{four[0].r, four[1].r, four[2].r, four[3].r}};
      column.channels[1][at] = {{four[0].g, four[1].g, four[2].g, four[3].g}};
      column.channels[2][at] = {{four[0].b, four[1].b, four[2].b, four[3].b}};
    }
  }
}

CUDAIPC_INLINE Pixel clipped(Pixel sum, float share) {
  return {saturate(sum.r * share), saturate(sum.g * share), saturate(sum.b * share)};
}

// A group's columns in four rows.
struct Patch {
  Pixel pixels[4][kColumnsInGroup];
};

CUDAIPC_INLINE Patch filter_across(const Group<kColumnsInGroup>& group, const Column* columns,
                                   int32_t four) {
  Patch patch{};
#pragma unroll 2
  for (int32_t tap = 0; tap < group.taps; ++tap) {
    const auto& channels = columns[group.first + tap].channels;
    const Floats<4> r = channels[0][four];
    const Floats<4> g = channels[1][four];
    const Floats<4> b = channels[2][four];
    const auto weights = group.weights[tap];
#pragma unroll
    for (int32_t y = 0; y < 4; ++y) {
#pragma unroll
      for (int32_t x = 0; x < kColumnsInGroup; ++x) {
        add_weighted(patch.pixels[y][x], {r.values[y], g.values[y], b.values[y]},
                     weights.values[x]);
      }
    }
  }
  const auto shares = group.shares;
#pragma unroll
  for (auto& pixels : patch.pixels) {
#pragma unroll
    for (int32_t x = 0; x < kColumnsInGroup; ++x) pixels[x] = clipped(pixels[x], shares.values[x]);
  }
  return patch;
}

CUDAIPC_INLINE void filter_down(const Group<kLinesInGroup>& group, const Row* rows, int32_t x,
                                Pixel (&sums)[kLinesInGroup]) {
#pragma unroll 2
  for (int32_t tap = 0; tap < group.taps; ++tap) {
    const Pixel pixel = rows[group.first + tap].pixels[x];
    const auto weights = group.weights[tap];
#pragma unroll
    for (int32_t i = 0; i < kLinesInGroup; ++i) add_weighted(sums[i], pixel, weights.values[i]);
  }
  const auto shares = group.shares;
#pragma unroll
  for (int32_t i = 0; i < kLinesInGroup; ++i) sums[i] = clipped(sums[i], shares.values[i]);
}

CUDAIPC_INLINE void read_and_weigh(const FilterJob& filter, const RowJob& row, const Tile& tile,
                                   Shared& shared) {
  on_each_thread<kThreads>([&](int32_t thread) {
    const int32_t column = thread % AcrossBlock::kColumns;
    const int32_t x = taps_of(filter, row.x, tile.left).first + column;
    const Taps rows = rows_for(filter, row.y, tile.top, tile.bottom);
    if (x <= tile.last_column) {
      with_reader(row.source, [&](auto reader) {
        read_column(reader, x, rows, thread / AcrossBlock::kColumns, shared.columns[column]);
      });
    }
    if (thread < kSide) {
      weigh(filter, row.y, tile.top, tile.bottom, thread, shared.down);
    } else if (thread < 2 * kSide) {
      weigh(filter, row.x, tile.left, tile.right, thread - kSide, shared.across);
    }
  });
}

// What this makes beyond the tile's last row or column is never used.
CUDAIPC_INLINE void make_rows(Shared& shared) {
  static_assert(kSide / kColumnsInGroup * kFours == kThreads);
  PerThread<kThreads, Patch> patches;
  on_each_thread<kThreads>([&](int32_t thread) {
    patches[thread] =
        filter_across(shared.across[thread / kFours], shared.columns, thread % kFours);
  });
  on_each_thread<kThreads>([&](int32_t thread) {
#pragma unroll
    for (int32_t y = 0; y < 4; ++y) {
      Row& row = shared.rows[thread % kFours * 4 + y];
#pragma unroll
      for (int32_t x = 0; x < kColumnsInGroup; ++x) {
        row.pixels[thread / kFours * kColumnsInGroup + x] = patches[thread].pixels[y][x];
      }
    }
  });
}

CUDAIPC_INLINE void make_lines(const OutputJob& output, const RowJob& row, const Tile& tile,
                               const Shared& shared) {
  on_each_thread<kThreads>([&](int32_t thread) {
    const int32_t x = thread % kSide;
    if (x >= tile.right - tile.left) return;
#pragma unroll 1
    for (int32_t group = thread / kSide; tile.top + group * kLinesInGroup < tile.bottom;
         group += kThreads / kSide) {
      Pixel pixels[kLinesInGroup] = {};
      filter_down(shared.down[group], shared.rows, x, pixels);
      with_writer(output, [&](const auto& write) {
#pragma unroll
        for (int32_t i = 0; i < kLinesInGroup; ++i) {
          const int32_t y = tile.top + group * kLinesInGroup + i;
          if (i > 0 && y >= tile.bottom) continue;
          write(address_of(row, tile.left + x, y), normalise<OneLane>(output, pixels[i]));
        }
      });
    }
  });
}

}  // namespace cudaipc::device::across

extern "C" __global__ void __launch_bounds__(cudaipc::FilterBlock::kThreads,
                                             cudaipc::AcrossBlock::kResidentBlocks)
    cudaipc_across(const cudaipc::OutputJob output) {
  namespace device = cudaipc::device;
  __shared__ device::across::Shared shared;
  device::with_tile(output, [&](const cudaipc::RowJob& row, const device::Tile& tile) {
    read_and_weigh(output.filter, row, tile, shared);
    make_rows(shared);
    make_lines(output, row, tile, shared);
  });
}
