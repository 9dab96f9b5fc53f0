#pragma once

#include "preprocess/kernel_pixels.cuh"

namespace cudaipc::device {

constexpr int32_t kStripWidth = FilterBlock::kColumnsPerThread;
constexpr int32_t kRowsAhead =
    6;  // Prefetching that many rows of luma hides the latency of memory.

// The subsampled chroma of a Strip, interpolated to its pixels. `left` is the strip's first column.
struct StripChroma {
  // A sample that is put into the mantissa of this becomes a float with no conversion.
  static constexpr uint32_t kLargeBits = 0x4b000000;
  static constexpr float kLarge = 1 << 23;

  uint32_t loaded[2][kStripWidth];  // The row after `lower`. Pairs of U and V take the first alone.

  // `lower` is the last row that was needed, at the columns of luma.
  int32_t lower_row;
  Chroma lower[kStripWidth];
  Chroma towards_upper[kStripWidth];
  float upper_weight;  // At 0 or less, the strip needs the next row.

  // Of the four chroma columns around the strip's. One that is beyond an edge gets no weight.
  static CUDAIPC_INLINE bool has_column(const SourceJob& source, int32_t left, int32_t i) {
    return i == 0 ? left > 0 : i == 1 || left <= 2 * (source.last_chroma_column + 1 - i);
  }

  template <typename Source>
  CUDAIPC_INLINE void load_row(const Source& reader, int32_t left, int32_t y) {
#pragma unroll
    for (int32_t component = 1; component < (Source::kIsPaired ? 2 : 3); ++component) {
      const uint64_t second = reader.address(component, left >> 1, y);
      if constexpr (!Source::kIsPaired) {
        prefetch(second + kRowsAhead / 2 * reader.source.row_stride[component]);
      }
#pragma unroll
      for (int32_t turn = 0; turn < kStripWidth; ++turn) {
        const int32_t i = (turn + 2) % kStripWidth;  // Ending with a sure load saves the GPU moves.
        if (!has_column(reader.source, left, i)) continue;
        const int32_t offset = (i - 1) * static_cast<int32_t>(reader.step(component));
        loaded[component - 1][i] = load<typename Source::StoredChroma>(second + offset);
      }
    }
  }

  // chroma_zero is taken from it.
  template <typename Source>
  CUDAIPC_INLINE float sample(const SourceJob& source, int32_t component, int32_t i) const {
    const uint32_t bytes = Source::kIsWide ? (component == 1 ? 0x54 : 0x76) : 0x03 + component;
    const uint32_t bits = Source::kIsPaired ? pick_bytes(kLargeBits, loaded[0][i], 0x3000 | bytes)
                                            : loaded[component - 1][i] | kLargeBits;
    return float_of(bits) - (kLarge + source.colour.chroma_zero);
  }

  // Makes the loaded row the lower one. The weights are quarters, so nothing here is rounded.
  template <typename Source, bool kIsCosited>
  CUDAIPC_INLINE void interpolate_across(const SourceJob& source, int32_t left) {
    const float to_left = 0.25F * static_cast<float>(source.chroma_left);
    const float weights[kStripWidth] = {has_column(source, left, 0) ? to_left : 0,
                                        has_column(source, left, 2) ? 0.5F - to_left : 0, to_left,
                                        has_column(source, left, 3) ? 0.5F - to_left : 0};
#pragma unroll
    for (int32_t i = 0; i < kStripWidth; ++i) {
      const auto move_down = [&](int32_t component, float& value) {
        const float own = sample<Source>(source, component, 1 + i / 2);
        const float neighbour = sample<Source>(source, component, i / 2 + i % 2 * 2);
        const float back = kIsCosited && i % 2 == 0
                               ? value - own
                               : (own * (weights[i] - 1) + value) - neighbour * weights[i];
        value -= back;
        return back;
      };
      towards_upper[i] = {move_down(1, lower[i].u), move_down(2, lower[i].v)};
    }
  }

  template <typename Source>
  CUDAIPC_INLINE void take_row(const Source& reader, int32_t left) {
    if (reader.source.chroma_left == 0) {
      interpolate_across<Source, true>(reader.source, left);
    } else {
      interpolate_across<Source, false>(reader.source, left);
    }
    ++upper_weight;
    ++lower_row;
    load_row(reader, left, least(lower_row + 1, reader.source.last_chroma_row));
  }

  // `y` is a row of luma.
  template <typename Source>
  CUDAIPC_INLINE void seek(const Source& reader, int32_t left, int32_t y) {
    const ChromaTap down = chroma_row_of(reader.source, y);
    lower_row = down.first;
    upper_weight = -down.second_weight;
    // With no branch between them, the loads of both rows are under way together.
    load_row(reader, left, reader.chroma_row(lower_row));
    interpolate_across<Source, false>(reader.source, left);
    load_row(reader, left, reader.chroma_row(lower_row + 1));
  }

  CUDAIPC_INLINE bool needs_row() const { return upper_weight <= 0; }

  // The first row of luma that needs the loaded row.
  CUDAIPC_INLINE int32_t next_luma_row(const SourceJob& source) const {
    return (lower_row << (source.chroma_row_step == 2 ? 1 : 0)) + source.chroma_top;
  }

  CUDAIPC_INLINE Chroma at(int32_t i) const {
    return {towards_upper[i].u * upper_weight + lower[i].u,
            towards_upper[i].v * upper_weight + lower[i].v};
  }

  // Goes down by one row of luma.
  CUDAIPC_INLINE void step(const SourceJob& source) {
    upper_weight -= 0.25F * static_cast<float>(source.chroma_row_step);
  }
};

}  // namespace cudaipc::device
