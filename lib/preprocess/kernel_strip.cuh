#pragma once

#include "preprocess/kernel_pixels.cuh"

namespace cudaipc::device {

constexpr int32_t kStripWidth = FilterBlock::kColumnsPerThread;
constexpr int32_t kRowsAhead = 6;  // Enough to hide the latency of the source's memory.

// Four columns of the source, as RGB, for one thread that goes down them. It keeps
// the two rows of chroma that it used last.
struct Strip {
  int32_t left;
  int32_t columns[kStripWidth];
  int32_t chroma_columns[kStripWidth];
  int32_t upper_row;
  Chroma upper[kStripWidth];
  Chroma lower[kStripWidth];

  // `x` is a multiple of four.
  CUDAIPC_INLINE void start(const SourceJob& source, int32_t x, int32_t last_column) {
    left = x;
    upper_row = -4;
#pragma unroll
    for (int32_t i = 0; i < kStripWidth; ++i) {
      columns[i] = least(x + i, last_column);
      chroma_columns[i] = within(x / 2 - 1 + i, 0, source.last_chroma_column);
      upper[i] = lower[i] = {};
    }
  }

  template <typename Source>
  CUDAIPC_INLINE void next_chroma_row(const Source& reader) {
    const SourceJob& source = reader.source;
    const int32_t y = reader.chroma_row(++upper_row + 1);
    const uint64_t ahead =
        reader.address(1, chroma_columns[1], reader.chroma_row(y + kRowsAhead / 2));
    prefetch(ahead);
    Chroma loaded[kStripWidth];
#pragma unroll
    for (int32_t i = 0; i < kStripWidth; ++i) {
      loaded[i] = reader.chroma(chroma_columns[i], y);
      loaded[i] = {loaded[i].u - source.colour.chroma_zero,
                   loaded[i].v - source.colour.chroma_zero};
      upper[i] = lower[i];
    }
    const float to_left = 0.25F * static_cast<float>(source.chroma_left);
    const float to_right = 0.5F - to_left;
    lower[0] = mix(loaded[1], loaded[0], to_left);
    lower[1] = mix(loaded[1], loaded[2], to_right);
    lower[2] = mix(loaded[2], loaded[1], to_left);
    lower[3] = mix(loaded[2], loaded[3], to_right);
  }

  // A wide load may take in a few bytes past the row, but stays within an aligned word.
  template <typename Source>
  CUDAIPC_INLINE void load_luma(const Source& reader, int32_t y, float (&luma)[kStripWidth]) const {
    const auto spread = [&](auto four) {
      luma[0] = four.x, luma[1] = four.y, luma[2] = four.z, luma[3] = four.w;
    };
    if constexpr (!Source::kIsPaired) {
#pragma unroll
      for (int32_t i = 0; i < kStripWidth; ++i) luma[i] = reader.sample(0, columns[i], y);
    } else if constexpr (Source::kIsWide) {
      spread(load<ushort4>(reader.address(0, left, y)));
    } else {
      spread(load<uchar4>(reader.address(0, left, y)));
    }
  }

  template <typename Source>
  CUDAIPC_INLINE void read(const Source& reader, int32_t y, Pixel (&pixels)[kStripWidth]) {
    if constexpr (Source::kIsSubsampled) {
      float luma[kStripWidth];
      load_luma(reader, y, luma);
      const ChromaTap down = chroma_row_of(reader.source, y);
      if (static_cast<uint32_t>(down.first - upper_row) > 2) upper_row = down.first - 2;
#pragma unroll 1
      while (upper_row < down.first) next_chroma_row(reader);
#pragma unroll
      for (int32_t i = 0; i < kStripWidth; ++i) {
        const Chroma chroma = mix(upper[i], lower[i], down.second_weight);
        pixels[i] = from_yuv<OneLane>(reader.source.colour, luma[i], chroma.u, chroma.v);
      }
    } else {
#pragma unroll
      for (int32_t i = 0; i < kStripWidth; ++i) pixels[i] = reader.pixel(columns[i], y);
    }
  }
};

}  // namespace cudaipc::device
