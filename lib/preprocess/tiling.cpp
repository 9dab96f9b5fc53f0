#include "preprocess/tiling.hpp"

#include <algorithm>
#include <limits>

#include "preprocess/pixel_maths.hpp"

namespace cudaipc {
namespace {

int32_t parts_of(int32_t whole, int32_t part) {
  return (whole + part - 1) / part;
}

bool is_all_padding(const RowJob& row) {
  return row.x.begin == row.x.end;
}

bool needs_wide_filter(const FilterJob& filter, const RowJob& row) {
  return row.passes != Passes::None &&
         (filter.radius > 1 || is_widened(filter, row.x) || is_widened(filter, row.y));
}

// How many outputs have all their taps within `pixels` of the source. It may be 0 or less.
int64_t outputs_within(const FilterJob& filter, const Axis& axis, int64_t pixels) {
  return ((pixels - 1) * kOnePixel - 2 * reach_of(filter, axis) + axis.step) / axis.step;
}

// A tile's first column is rounded down to a whole strip.
int64_t columns_that_fit(const FilterJob& filter, const RowJob& row) {
  return outputs_within(filter, row.x, FilterBlock::kColumns - FilterBlock::kColumnsPerThread);
}

int64_t lines_that_fit(const FilterJob& filter, const RowJob& row) {
  return outputs_within(filter, row.y, ShrinkBlock::kMaxRows);
}

bool suits_shrink_kernel(const FilterJob& filter, const RowJob& row) {
  return is_all_padding(row) || (row.passes == Passes::DownAcross && is_widened(filter, row.x) &&
                                 is_widened(filter, row.y) && columns_that_fit(filter, row) > 0 &&
                                 lines_that_fit(filter, row) >= FilterBlock::kLinesAtOnce);
}

// Its tiles are small, so with longer steps they convert too many source pixels twice. Pixels with
// subsampled chroma cost the most. These steps also keep a group's taps within the kernel's tables.
bool suits_across_kernel(const RowJob& row) {
  const int64_t longest_step = (row.source.packing < Packing::Full8 ? 2 : 3) * kOnePixel;
  return is_all_padding(row) ||
         (row.passes == Passes::AcrossClipDown && std::max(row.x.step, row.y.step) <= longest_step);
}

Kernel kernel_for(const FilterJob& filter, std::span<const RowJob> rows) {
  const auto is_wide = [&](const RowJob& row) { return needs_wide_filter(filter, row); };
  const auto shrinks = [&](const RowJob& row) { return suits_shrink_kernel(filter, row); };
  if (std::ranges::none_of(rows, is_wide)) return Kernel::Sample;
  if (std::ranges::all_of(rows, suits_across_kernel)) return Kernel::Across;
  return std::ranges::all_of(rows, shrinks) ? Kernel::Shrink : Kernel::Filter;
}

int32_t across_side(const FilterJob& filter, const Axis& axis, int32_t pixels) {
  return static_cast<int32_t>(
      std::min<int64_t>(outputs_within(filter, axis, pixels), AcrossBlock::kSide));
}

// The most outputs that fit a block, spread evenly over the tiles.
int32_t tile_width_for(Kernel kernel, const FilterJob& filter, const RowJob& row) {
  if (kernel == Kernel::Sample) return SampleBlock::kWidth;
  if (kernel == Kernel::Across) return across_side(filter, row.x, AcrossBlock::kColumns);
  int32_t most =
      row.passes == Passes::AcrossClipDown ? FilterBlock::kThreads : FilterBlock::kColumns;
  if (kernel == Kernel::Shrink) {
    most =
        std::min(ShrinkBlock::kMaxWidth, ShrinkBlock::kMaxStripWeights / strips_for(filter, row.x));
  }
  const auto widest =
      static_cast<int32_t>(std::clamp<int64_t>(columns_that_fit(filter, row), 1, most));
  return parts_of(row.x.size, parts_of(row.x.size, widest));
}

int32_t most_tiles(std::span<const RowJob> rows, int32_t tile_height) {
  int32_t tiles = 0;
  for (const RowJob& row : rows) {
    tiles =
        std::max(tiles, parts_of(row.x.size, row.tile_width) * parts_of(row.y.size, tile_height));
  }
  return tiles;
}

int32_t tallest_tile(Kernel kernel, const FilterJob& filter, std::span<const RowJob> rows) {
  if (kernel == Kernel::Filter) return FilterBlock::kMaxHeight;
  int64_t tallest = ShrinkBlock::kMaxHeight;
  for (const RowJob& row : rows) tallest = std::min(tallest, lines_that_fit(filter, row));
  return static_cast<int32_t>(tallest);
}

// Tall tiles convert fewer source rows twice. But blocks run in waves that fill the GPU, and the
// last wave takes as long as any other however few it has.
int32_t fastest_height(std::span<const RowJob> rows, int32_t tallest, int32_t multiprocessors) {
  constexpr int32_t kLinesOfOverhead = 4;
  const int64_t wave = int64_t{multiprocessors} * FilterBlock::kResidentBlocks;
  int32_t best = 0;
  int64_t least_time = std::numeric_limits<int64_t>::max();
  for (int32_t height = FilterBlock::kLinesAtOnce; height <= tallest;
       height += FilterBlock::kLinesAtOnce) {
    int64_t blocks = 0;
    for (const RowJob& row : rows) {
      blocks += int64_t{parts_of(row.x.size, row.tile_width)} * parts_of(row.y.size, height);
    }
    const int64_t time = (blocks + wave - 1) / wave * (height + kLinesOfOverhead);
    if (time < least_time) {
      least_time = time;
      best = height;
    }
  }
  return best;
}

int32_t tile_height_for(Kernel kernel, const FilterJob& filter, std::span<const RowJob> rows,
                        int32_t multiprocessors) {
  if (kernel == Kernel::Sample) return SampleBlock::kHeight;
  if (kernel != Kernel::Across) {
    return fastest_height(rows, tallest_tile(kernel, filter, rows), multiprocessors);
  }
  int32_t height = AcrossBlock::kSide;
  for (const RowJob& row : rows) {
    height = std::min(height, across_side(filter, row.y, AcrossBlock::kSide));
  }
  return height;
}

}  // namespace

Tiling choose_tiling(const FilterJob& filter, std::span<RowJob> rows, int32_t multiprocessors) {
  const Kernel kernel = kernel_for(filter, rows);
  for (RowJob& row : rows) row.tile_width = tile_width_for(kernel, filter, row);
  const int32_t height = tile_height_for(kernel, filter, rows, multiprocessors);
  return {kernel, height, most_tiles(rows, height)};
}

}  // namespace cudaipc
