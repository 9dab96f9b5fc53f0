#include "preprocess/gpu_transform.hpp"

#include <algorithm>

#include "cuda/driver.hpp"
#include "preprocess/pixel_maths.hpp"

namespace cudaipc {
namespace {

// They are apart so that the driver compiles only the one that a program uses.
constexpr char kSamplePtx[] =
#include "preprocess/sample_kernel.ptx.inc"
    ;
constexpr char kFilterPtx[] =
#include "preprocess/filter_kernel.ptx.inc"
    ;

int32_t parts_of(int32_t whole, int32_t part) {
  return (whole + part - 1) / part;
}

bool needs_wide_filter(const FilterJob& filter, const RowJob& row) {
  return row.passes != Passes::None &&
         (filter.radius > 1 || is_widened(filter, row.x) || is_widened(filter, row.y));
}

// The most outputs whose taps fit a block's columns, spread evenly over the tiles.
int32_t tile_width_for(const FilterJob& filter, const RowJob& row) {
  const Axis& axis = row.x;
  const int64_t reach = filter.radius * (is_widened(filter, axis) ? axis.step : kOnePixel);
  const int64_t columns = FilterBlock::kColumns - FilterBlock::kColumnsPerThread - 1;
  const int64_t fitting = (columns * kOnePixel - 2 * reach) / axis.step + 1;
  const int32_t most =
      row.passes == Passes::AcrossClipDown ? FilterBlock::kThreads : FilterBlock::kColumns;
  const auto widest = static_cast<int32_t>(std::clamp<int64_t>(fitting, 1, most));
  return parts_of(axis.size, parts_of(axis.size, widest));
}

int32_t most_tiles(std::span<const RowJob> rows, int32_t tile_height) {
  int32_t tiles = 0;
  for (const RowJob& row : rows) {
    tiles =
        std::max(tiles, parts_of(row.x.size, row.tile_width) * parts_of(row.y.size, tile_height));
  }
  return tiles;
}

// A tall tile converts fewer source rows twice, but a large GPU needs many tiles to be busy.
int32_t tile_height_for(std::span<const RowJob> rows) {
  constexpr int64_t kEnoughTiles = 800;
  int32_t height = FilterBlock::kMaxHeight;
  while (height > FilterBlock::kLinesAtOnce &&
         most_tiles(rows, height) * std::ssize(rows) < kEnoughTiles) {
    height /= 2;
  }
  return height;
}

// CUDA takes up to 64 KiB of pageable memory into the stream at once, without waiting for it.
void upload(std::span<const std::byte> bytes, CUdeviceptr to, CUstream stream) {
  constexpr size_t kLargestCopy = size_t{64} << 10;
  for (size_t at = 0; at < bytes.size(); at += kLargestCopy) {
    check_cuda(driver().cuMemcpyHtoDAsync(to + at, &bytes[at],
                                          std::min(kLargestCopy, bytes.size() - at), stream),
               "cuMemcpyHtoDAsync");
  }
}

}  // namespace

void queue_transform(OutputJob output, std::span<RowJob> rows, Gpu& gpu, CUstream stream) {
  const bool is_wide = std::ranges::any_of(
      rows, [&](const RowJob& row) { return needs_wide_filter(output.filter, row); });
  for (RowJob& row : rows) {
    row.tile_width = is_wide ? tile_width_for(output.filter, row) : SampleBlock::kWidth;
  }
  output.tile_height = is_wide ? tile_height_for(rows) : SampleBlock::kHeight;

  const Gpu::Scope scope(gpu);
  CUfunction kernel =
      is_wide ? gpu.kernel(kFilterPtx, "cudaipc_filter") : gpu.kernel(kSamplePtx, "cudaipc_sample");
  upload(std::as_bytes(rows), output.rows, stream);
  void* parameter = &output;
  check_cuda(driver().cuLaunchKernel(kernel, most_tiles(rows, output.tile_height), rows.size(), 1,
                                     is_wide ? FilterBlock::kThreads : SampleBlock::kThreads, 1, 1,
                                     0, stream, &parameter, nullptr),
             "cuLaunchKernel");
}

}  // namespace cudaipc
