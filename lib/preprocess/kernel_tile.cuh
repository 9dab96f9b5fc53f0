// Which part of the output a block of FilterBlock::kThreads makes.
#pragma once

#include "preprocess/kernel_pixels.cuh"

namespace cudaipc::device {

// The outputs of a block that are not padding.
struct Tile {
  int32_t left;
  int32_t right;
  int32_t top;
  int32_t bottom;
  int32_t first_column;  // This and `last_column` are of the source.
  int32_t last_column;
};

CUDAIPC_INLINE Taps rows_for(const FilterJob& filter, const Axis& axis, int32_t top,
                             int32_t bottom) {
  return {taps_of(filter, axis, top).first, taps_of(filter, axis, bottom - 1).last, 0};
}

// Stores the block's padding, and calls `make` with its RowJob and Tile if any picture is left.
template <typename Make>
CUDAIPC_INLINE void with_tile(const OutputJob& output, const Make& make) {
  constexpr int32_t kThreads = FilterBlock::kThreads;
  const auto row = row_of_block(output);
  const uint32_t tiles_across = (row.x.size + row.tile_width - 1) / row.tile_width;
  const int32_t left = blockIdx.x % tiles_across * row.tile_width;
  const int32_t right = least(left + row.tile_width, row.x.size);
  const int32_t top = blockIdx.x / tiles_across * output.tile_height;
  const int32_t bottom = least(top + output.tile_height, row.y.size);
  if (top >= bottom) return;

  Tile tile{most(left, row.x.begin),
            least(right, row.x.end),
            most(top, row.y.begin),
            least(bottom, row.y.end),
            0,
            0};
  if (tile.left != left || tile.right != right || tile.top != top || tile.bottom != bottom) {
    on_each_thread<kThreads>([&](int32_t thread) {
#pragma unroll 1
      for (int32_t i = thread; i < (right - left) * (bottom - top); i += kThreads) {
        const int32_t x = left + i % (right - left);
        const int32_t y = top + i / (right - left);
        if (!has_picture_at(row.x, x) || !has_picture_at(row.y, y))
          store_padding(output, row, x, y);
      }
    });
  }
  if (tile.left >= tile.right || tile.top >= tile.bottom) return;

  const auto in_source = [&](int32_t x) { return within(x, row.x.first, row.x.last); };
  tile.first_column =
      in_source(taps_of(output.filter, row.x, tile.left).first) & -FilterBlock::kColumnsPerThread;
  tile.last_column = in_source(taps_of(output.filter, row.x, tile.right - 1).last);
  make(row, tile);
}

}  // namespace cudaipc::device
