#pragma once

#include "preprocess/kernel_pixels.cuh"

namespace cudaipc::device {

constexpr int32_t kStripWidth = FilterBlock::kColumnsPerThread;

// Four columns of the source, as RGB, for one thread that goes down them. Each row is loaded while
// the one before it is worked on, which hides the latency of the cache.
struct Strip {
  static constexpr uint32_t kRowsAhead = 6;  // That many hide the latency of memory.

  // A sample that is put into the mantissa of one of these becomes a float with no conversion.
  static constexpr uint32_t kOneBits = 0x3f800000;
  static constexpr uint32_t kLargeBits = 0x4b000000;
  static constexpr float kLarge = 1 << 23;

  int32_t left;
  int32_t loaded_row;
  uint32_t loaded[3][kStripWidth];  // Pairs of U and V take the second component alone.

  // `lower` is the last row of chroma that was needed, at the columns of luma. The next is loaded.
  int32_t lower_row;
  Chroma lower[kStripWidth];
  Chroma towards_upper[kStripWidth];

  // `x` is a multiple of four.
  CUDAIPC_INLINE void start(int32_t x) {
    *this = {};
    left = x;
    loaded_row = -1;
  }

  // A wide load may take in a few bytes past the row, but stays within an aligned word.
  template <typename Source>
  CUDAIPC_INLINE void load_row(const Source& reader, const RowJob& row, int32_t y) {
    const uint64_t address = reader.address(0, left, y);
    prefetch(address + kRowsAhead * reader.source.row_stride[0]);
    if constexpr (Source::kIsPaired && Source::kIsWide) {
      const auto words = load<uint64_t>(address);
      loaded[0][0] = static_cast<uint32_t>(words);
      loaded[0][1] = static_cast<uint32_t>(words >> 32);
    } else if constexpr (Source::kIsPaired) {
      loaded[0][0] = load<uint32_t>(address);
    } else {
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
  }

  // Of the four chroma columns around the strip's. One that is beyond an edge gets no weight.
  CUDAIPC_INLINE bool has_chroma(const SourceJob& source, int32_t i) const {
    return i == 0 ? left > 0 : i == 1 || left / 2 + i - 1 <= source.last_chroma_column;
  }

  template <typename Source>
  CUDAIPC_INLINE void load_chroma(const Source& reader) {
    const int32_t y = reader.chroma_row(lower_row + 1);
#pragma unroll
    for (int32_t component = 1; component < (Source::kIsPaired ? 2 : 3); ++component) {
      const uint64_t second = reader.address(component, left / 2, y);
      prefetch(second + kRowsAhead / 2 * reader.source.row_stride[component]);
#pragma unroll
      for (int32_t turn = 0; turn < kStripWidth; ++turn) {
        const int32_t i = (turn + 2) % kStripWidth;  // Ending with a sure load saves the GPU moves.
        if (!has_chroma(reader.source, i)) continue;
        const int32_t offset = (i - 1) * static_cast<int32_t>(reader.step(component));
        loaded[component][i] = load<typename Source::StoredChroma>(second + offset);
      }
    }
  }

  // kLarge more than the sample.
  template <typename Source>
  CUDAIPC_INLINE float chroma_sample(int32_t component, int32_t i) const {
    if constexpr (!Source::kIsPaired) return float_of(loaded[component][i] | kLargeBits);
    const uint32_t bytes = Source::kIsWide ? (component == 1 ? 0x54 : 0x76) : 0x03 + component;
    return float_of(pick_bytes(kLargeBits, loaded[1][i], 0x3000 | bytes));
  }

  template <typename Source>
  CUDAIPC_INLINE void take_chroma(const SourceJob& source) {
    const float to_left = 0.25F * static_cast<float>(source.chroma_left);
    const float weights[kStripWidth] = {has_chroma(source, 0) ? to_left : 0,
                                        has_chroma(source, 2) ? 0.5F - to_left : 0, to_left,
                                        has_chroma(source, 3) ? 0.5F - to_left : 0};
#pragma unroll
    for (int32_t i = 0; i < kStripWidth; ++i) {
      const auto at_luma = [&](int32_t component) {
        const float own = chroma_sample<Source>(component, 1 + i / 2);
        const float neighbour = chroma_sample<Source>(component, i / 2 + i % 2 * 2);
        return (neighbour - own) * weights[i] + (own - (kLarge + source.colour.chroma_zero));
      };
      const Chroma next{at_luma(1), at_luma(2)};
      towards_upper[i] = {lower[i].u - next.u, lower[i].v - next.v};
      lower[i] = next;
    }
    ++lower_row;
  }

  // Makes `y` the row that read() gives next.
  template <typename Source>
  CUDAIPC_INLINE void seek(const Source& reader, const RowJob& row, int32_t y) {
    if (y == loaded_row) return;
    load_row(reader, row, loaded_row = y);
    if constexpr (Source::kIsSubsampled) {
      lower_row = chroma_row_of(reader.source, y).first - 1;
      load_chroma(reader);
      take_chroma<Source>(reader.source);
      load_chroma(reader);
    }
  }

  // `next` is the row after this one, or the same again.
  template <typename Source>
  CUDAIPC_INLINE void read(const Source& reader, const RowJob& row, int32_t next,
                           Pixel (&pixels)[kStripWidth]) {
    if constexpr (Source::kIsSubsampled) {
      const Strip before = *this;
      load_row(reader, row, loaded_row = next);
      const ChromaTap down = chroma_row_of(reader.source, before.loaded_row);
      if (lower_row == down.first) {
        take_chroma<Source>(reader.source);
        load_chroma(reader);
      }
      to_rgb<Source>(reader.source.colour, before.loaded[0], 1 - down.second_weight, pixels);
    } else {
#pragma unroll
      for (int32_t i = 0; i < kStripWidth; ++i) {
        pixels[i] = reader.samples_of(loaded[0][i], loaded[1][i], loaded[2][i]);
      }
      samples_to_rgb(reader.source.colour, pixels);
      load_row(reader, row, loaded_row = next);
    }
  }

  // Goes on to the next row, which may be past the last.
  template <typename Source>
  CUDAIPC_INLINE void read(const Source& reader, const RowJob& row, Pixel (&pixels)[kStripWidth]) {
    const int32_t next = loaded_row + 1;
    read(reader, row, least(next, row.y.last), pixels);
    loaded_row = next;
  }

  template <typename Source>
  CUDAIPC_INLINE void to_rgb(ColourMatrix matrix, const uint32_t (&stored)[kStripWidth],
                             float upper_weight, Pixel (&pixels)[kStripWidth]) const {
    if constexpr (Source::kIsPaired) {
      matrix.scale *= Source::kIsWide ? kLarge : kLarge / 256;
      matrix.offset -= matrix.scale;
    }
#pragma unroll
    for (int32_t i = 0; i < kStripWidth; ++i) {
      const uint32_t bytes = Source::kIsWide ? 0x54 + i % 2 * 0x22 : 0x40 + i * 0x10;
      const float luma =
          Source::kIsPaired
              ? float_of(pick_bytes(kOneBits, stored[Source::kIsWide ? i / 2 : 0], 0x3200 | bytes))
              : static_cast<float>(stored[i]);
      pixels[i] = from_yuv<OneLane>(matrix, luma, towards_upper[i].u * upper_weight + lower[i].u,
                                    towards_upper[i].v * upper_weight + lower[i].v);
    }
  }
};

}  // namespace cudaipc::device
