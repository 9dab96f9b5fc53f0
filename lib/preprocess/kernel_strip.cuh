#pragma once

#include "preprocess/kernel_chroma.cuh"

namespace cudaipc::device {

// Four columns of the source, as RGB, for one thread that goes down them. Rows are loaded while
// those before them are worked on, which hides the latency of the cache.
struct Strip {
  int32_t left;
  int32_t next_row;  // The one that read() gives.
  uint32_t loaded[3][kStripWidth];

  // With pairs of U and V, a row of luma takes at most two words, so both rows between two of
  // chroma are loaded together. These are the ones in use.
  uint32_t luma[kStripWidth];
  StripChroma chroma;

  // `x` is a multiple of four.
  CUDAIPC_INLINE void start(int32_t x) {
    *this = {};
    left = x;
    next_row = -1;
  }

  // Call it after seek(), before reading `count` rows. With pairs of U and V, the threads that
  // share 32 bytes each take another row. Other sources are prefetched as they are loaded.
  template <typename Source>
  CUDAIPC_INLINE void prefetch_rows(const Source& reader, int32_t count) const {
    if constexpr (Source::kIsPaired) {
      constexpr uint32_t kAtOnce = 32 / (kStripWidth * Source::kSampleBytes);
      const SourceJob& source = reader.source;
      const int32_t ahead = kRowsAhead + static_cast<uint32_t>(left) / kStripWidth % kAtOnce;
      int32_t y = chroma.next_luma_row(source) + ahead;
#pragma unroll 1
      for (const int32_t end = y + count; y < end; y += kAtOnce) {
        prefetch(reader.address(0, left, y));
        prefetch(reader.address(1, left >> 1, y * source.chroma_row_step >> 2));
      }
    }
  }

  // A wide load may take in a few bytes past the row, but stays within an aligned word.
  template <typename Source>
  CUDAIPC_INLINE void load_from(const Source& reader, const RowJob& row, int32_t first) {
#pragma unroll
    for (int32_t i = 0; i < (Source::kIsPaired ? 2 : 1); ++i) {
      const int32_t y = least(first + i, row.y.last);
      if constexpr (Source::kIsPaired && Source::kIsWide) {
        const auto words = load<uint64_t>(reader.address(0, left, y));
        loaded[0][2 * i] = static_cast<uint32_t>(words);
        loaded[0][2 * i + 1] = static_cast<uint32_t>(words >> 32);
      } else if constexpr (Source::kIsPaired) {
        loaded[0][2 * i] = load<uint32_t>(reader.address(0, left, y));
      } else {
        load_samples(reader, row, y);
      }
    }
  }

  template <typename Source>
  CUDAIPC_INLINE void load_samples(const Source& reader, const RowJob& row, int32_t y) {
    prefetch(reader.address(0, left, y) + kRowsAhead * reader.source.row_stride[0]);
#pragma unroll
    for (int32_t component = 0; component < Source::kFullComponents; ++component) {
      const uint64_t first = reader.address(component, left, y);
#pragma unroll
      for (int32_t i = 0; i < kStripWidth; ++i) {
        if (i > 0 && left + i > row.x.last) continue;
        loaded[component][i] = load<typename Source::Stored>(first + i * reader.step(component));
      }
    }
  }

  // Takes the loaded luma into use, and goes on to load from row `next`.
  template <typename Source>
  CUDAIPC_INLINE void take_luma(const Source& reader, const RowJob& row, int32_t next) {
    // The compiler cannot tell that this is 0, so it copies before it loads. Otherwise it loads
    // into other registers first, and then waits for the loads in order to move them.
    const uint32_t zero = Source::kIsPaired ? row.y.first >> 31 : 0;
    uint32_t after_copies = zero;
#pragma unroll
    for (int32_t i = 0; i < kStripWidth; ++i) {
      luma[i] = loaded[0][i] ^ zero;
      if (Source::kIsWide || i % 2 == 0) after_copies &= luma[i];
    }
    load_from(reader, row, next + static_cast<int32_t>(after_copies));
  }

  template <typename Source>
  CUDAIPC_INLINE void seek(const Source& reader, const RowJob& row, int32_t y) {
    if (y == next_row) return;
    load_from(reader, row, next_row = y);
    if constexpr (Source::kIsSubsampled) chroma.seek(reader, left, y);
  }

  // `next` is the row after this one, which may be past the last, or the same again.
  template <typename Source>
  CUDAIPC_INLINE void read(const Source& reader, const RowJob& row, int32_t next,
                           Pixel (&pixels)[kStripWidth]) {
    if constexpr (Source::kIsSubsampled) {
      if constexpr (!Source::kIsPaired) take_luma(reader, row, next);
      if (chroma.needs_row()) {
        chroma.take_row(reader, left);
        if constexpr (Source::kIsPaired)
          take_luma(reader, row, chroma.next_luma_row(reader.source));
      }
      to_rgb<Source>(reader.source.colour, pixels);
      if (next == next_row) return;
      chroma.step(reader.source);
      luma[0] = luma[2];
      luma[1] = luma[3];
    } else {
#pragma unroll
      for (int32_t i = 0; i < kStripWidth; ++i) {
        pixels[i] = reader.samples_of(loaded[0][i], loaded[1][i], loaded[2][i]);
      }
      samples_to_rgb(reader.source.colour, pixels);
      load_from(reader, row, next);
    }
    next_row = next;
  }

  template <typename Source>
  CUDAIPC_INLINE void to_rgb(ColourMatrix matrix, Pixel (&pixels)[kStripWidth]) const {
    // A sample that ends at bit 23 of a float is that float's value times 2^133, or 2^141 if it is
    // wide. So it needs no conversion, and the GPU takes such subnormal numbers at full speed.
    if constexpr (Source::kIsPaired) {
      matrix.scale = matrix.scale * 0x1p64F * (Source::kIsWide ? 0x1p77F : 0x1p69F);
    }
#pragma unroll
    for (int32_t i = 0; i < kStripWidth; ++i) {
      const uint32_t bytes = Source::kIsWide ? 0x540 + i % 2 * 0x220 : 0x400 + i * 0x100;
      const float y = Source::kIsPaired
                          ? float_of(pick_bytes(0, luma[Source::kIsWide ? i / 2 : 0], bytes))
                          : static_cast<float>(luma[i]);
      const Chroma colour = chroma.at(i);
      pixels[i] = from_yuv<OneLane>(matrix, y, colour.u, colour.v);
    }
  }
};

}  // namespace cudaipc::device
