// The transform for filters of one or two taps each way. A thread makes a few pixels of one column,
// each straight from the source. After a change, run ./run kernels.
#include "preprocess/kernel_pixels.cuh"

namespace cudaipc::device {

// The two source pixels around an output's position.
struct Between {
  int32_t first;
  int32_t second;
  float second_weight;

  CUDAIPC_INLINE Between(const Axis& axis, int32_t output) {
    const int64_t position = position_of(axis, output);
    first = within(pixel_at_or_before(position), axis.first, axis.last);
    second = within(pixel_at_or_after(position), axis.first, axis.last);
    second_weight = fraction_of(position);
  }
};

// Makes the lines from `begin` to `end` in pairs, whose loads are all under way before a store.
template <typename Make>
CUDAIPC_INLINE void make_column(const OutputJob& output, const RowJob& row, int32_t x,
                                int32_t begin, int32_t end, const Make& make) {
#pragma unroll 1
  for (int32_t y = begin; y < end; y += 2) {
    const Pixel upper = make(Between(row.y, y));
    const Pixel lower = make(Between(row.y, y + 1));
    store_pixel(output, row, x, y, upper);
    if (y + 1 < end) store_pixel(output, row, x, y + 1, lower);
  }
}

CUDAIPC_INLINE void sample_tile(const OutputJob& output) {
  using Block = SampleBlock;
  const auto row = row_of_block(output);
  const uint32_t tiles_across = (row.x.size + Block::kWidth - 1) / Block::kWidth;
  const int32_t x = blockIdx.x % tiles_across * Block::kWidth + threadIdx.x % Block::kWidth;
  const int32_t top = blockIdx.x / tiles_across * Block::kHeight +
                      threadIdx.x / Block::kWidth * Block::kLinesPerThread;
  const int32_t bottom = least(top + Block::kLinesPerThread, row.y.size);
  if (x >= row.x.size) return;

  const int32_t begin = most(top, row.y.begin);
  const int32_t end = has_picture_at(row.x, x) ? least(bottom, row.y.end) : begin;
  if (begin != top || end != bottom) {
#pragma unroll 1
    for (int32_t y = top; y < bottom; ++y) {
      if (y < begin || y >= end) store_padding(output, row, x, y);
    }
  }
  if (begin >= end) return;

  const Between across(row.x, x);
  with_reader(row.source, [&](auto reader) {
    if (row.passes == Passes::None) {
      return make_column(output, row, x, begin, end,
                         [&](Between down) { return reader.pixel(across.first, down.first); });
    }
    make_column(output, row, x, begin, end, [&](Between down) {
      const auto line = [&](int32_t y) {
        return mix(reader.pixel(across.first, y), reader.pixel(across.second, y),
                   across.second_weight);
      };
      return mix(line(down.first), line(down.second), down.second_weight);
    });
  });
}

}  // namespace cudaipc::device

extern "C" __global__ void __launch_bounds__(cudaipc::SampleBlock::kThreads)
    cudaipc_sample(const cudaipc::OutputJob output) {
  cudaipc::device::sample_tile(output);
}
