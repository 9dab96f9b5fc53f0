// How the transform's kernels load a source's pixels and store the output's.
#pragma once

#include "cuda/kernel_support.cuh"
#include "preprocess/pixel_maths.hpp"

namespace cudaipc::device {

#include "preprocess/colour_maths.inc"

using Pixel = Rgb<float>;

struct OneLane {
  static CUDAIPC_INLINE float all(float value) { return value; }
  static CUDAIPC_INLINE float saturate(float value) { return device::saturate(value); }
};

struct Chroma {
  float u;
  float v;
};

CUDAIPC_INLINE Pixel mix(Pixel first, Pixel second, float weight) {
  return {mix(first.r, second.r, weight), mix(first.g, second.g, weight),
          mix(first.b, second.b, weight)};
}

CUDAIPC_INLINE void add_weighted(Pixel& sum, Pixel pixel, float weight) {
  sum = {pixel.r * weight + sum.r, pixel.g * weight + sum.g, pixel.b * weight + sum.b};
}

template <uint32_t kBytes>
struct Unsigned {
  using Type = uint32_t;
};
template <>
struct Unsigned<2> {
  using Type = uint16_t;
};
template <>
struct Unsigned<1> {
  using Type = uint8_t;
};

// Loads from a source of one Packing. A frame is at most 1 GiB, so its offsets fit 32 bits.
template <Packing kPacking>
struct Reader {
  static constexpr bool kIsPaired = kPacking == Packing::Nv12 || kPacking == Packing::P010;
  static constexpr bool kIsSubsampled =
      kIsPaired || kPacking == Packing::Subsampled8 || kPacking == Packing::Subsampled16;
  static constexpr bool kIsWide =
      kPacking == Packing::P010 || kPacking == Packing::Subsampled16 || kPacking == Packing::Full16;
  static constexpr bool kHasFields = kPacking == Packing::Fields10;
  static constexpr uint32_t kSampleBytes = kHasFields ? 4 : kIsWide ? 2 : 1;
  // Those that are stored for each pixel, and apart from each other.
  static constexpr int32_t kFullComponents = kIsSubsampled || kHasFields ? 1 : 3;
  using Stored = typename Unsigned<kSampleBytes>::Type;
  using StoredChroma = typename Unsigned<kIsPaired ? 2 * kSampleBytes : kSampleBytes>::Type;

  const SourceJob& source;

  CUDAIPC_INLINE uint32_t step(int32_t component) const {
    if (kIsPaired) return component == 0 ? kSampleBytes : 2 * kSampleBytes;
    return component == 0 ? source.first_step : source.others_step;
  }

  CUDAIPC_INLINE uint64_t address(int32_t component, int32_t x, int32_t y) const {
    return source.address[component] + (y * source.row_stride[component] + x * step(component));
  }

  CUDAIPC_INLINE uint32_t stored(int32_t component, int32_t x, int32_t y) const {
    return load<Stored>(address(component, x, y));
  }

  // For a source that is not subsampled.
  CUDAIPC_INLINE Pixel samples_of(uint32_t a, uint32_t b, uint32_t c) const {
    if constexpr (kHasFields) {
      b = (a >> 10) & 1023;
      c = (a >> (20 - source.red_shift)) & 1023;
      a = (a >> source.red_shift) & 1023;
    }
    return {static_cast<float>(a), static_cast<float>(b), static_cast<float>(c)};
  }

  // The sum of chroma samples that have whole weights. The place is among those samples. Pairs of 8
  // bits are summed in the halves of `u`, which saves half the work.
  struct ChromaSum {
    uint32_t u = 0;
    uint32_t v = 0;
  };
  CUDAIPC_INLINE void add_chroma(ChromaSum& sum, int32_t x, int32_t y, uint32_t weight) const {
    if constexpr (kIsPaired) {
      const uint32_t pair = load<StoredChroma>(address(1, x, y));
      sum.u += weight * (kIsWide ? pair & 0xffff : pick_bytes(pair, 0, 0x4140));
      sum.v += kIsWide ? weight * (pair >> 16) : 0;
    } else {
      sum.u += weight * stored(1, x, y);
      sum.v += weight * stored(2, x, y);
    }
  }

  CUDAIPC_INLINE int32_t chroma_column(int32_t x) const {
    return within(x, 0, source.last_chroma_column);
  }

  CUDAIPC_INLINE int32_t chroma_row(int32_t y) const {
    return within(y, 0, source.last_chroma_row);
  }

  CUDAIPC_INLINE Pixel pixel(int32_t x, int32_t y) const {
    if constexpr (kIsSubsampled) {
      const ChromaTap across = chroma_column_of(source, x);
      const ChromaTap down = chroma_row_of(source, y);
      const int32_t left = chroma_column(across.first);
      const int32_t right = chroma_column(across.first + 1);
      ChromaSum sum;
#pragma unroll
      for (int32_t i = 0; i < 2; ++i) {
        const uint32_t quarters = i == 0 ? 4 - down.quarters : down.quarters;
        add_chroma(sum, left, chroma_row(down.first + i), quarters * (4 - across.quarters));
        add_chroma(sum, right, chroma_row(down.first + i), quarters * across.quarters);
      }
      if (kPacking == Packing::Nv12) sum = {sum.u & 0xffff, sum.u >> 16};
      const auto centred = [&](uint32_t sixteenths) {
        return static_cast<float>(sixteenths) * (1.0F / 16) - source.colour.chroma_zero;
      };
      return from_yuv<OneLane, float>(source.colour, stored(0, x, y), centred(sum.u),
                                      centred(sum.v));
    } else {
      const Pixel samples = kHasFields
                                ? samples_of(stored(0, x, y), 0, 0)
                                : samples_of(stored(0, x, y), stored(1, x, y), stored(2, x, y));
      return from_samples<OneLane>(source.colour, samples.r, samples.g, samples.b);
    }
  }
};

// One test for all the pixels becomes a branch. One for each pixel would run both sides.
template <int32_t kCount>
CUDAIPC_INLINE void samples_to_rgb(const ColourMatrix& matrix, Pixel (&pixels)[kCount]) {
  if (is_yuv(matrix)) {
#pragma unroll
    for (Pixel& pixel : pixels) pixel = from_samples<OneLane>(matrix, pixel.r, pixel.g, pixel.b);
  } else {
#pragma unroll
    for (Pixel& pixel : pixels) pixel = from_rgb<OneLane>(matrix, pixel.r, pixel.g, pixel.b);
  }
}

// Calls `use` with the source's Reader. All threads of a block take the same branch.
template <typename Use>
CUDAIPC_INLINE void with_reader(const SourceJob& source, const Use& use) {
  switch (source.packing) {
    case Packing::Nv12:
      return use(Reader<Packing::Nv12>{source});
    case Packing::P010:
      return use(Reader<Packing::P010>{source});
    case Packing::Subsampled8:
      return use(Reader<Packing::Subsampled8>{source});
    case Packing::Subsampled16:
      return use(Reader<Packing::Subsampled16>{source});
    case Packing::Full8:
      return use(Reader<Packing::Full8>{source});
    case Packing::Full16:
      return use(Reader<Packing::Full16>{source});
    case Packing::Fields10:
      return use(Reader<Packing::Fields10>{source});
  }
}

CUDAIPC_INLINE RowJob row_of_block(const OutputJob& output) {
  if (output.rows == 0) return output.only_row;
  return load_struct<RowJob>(output.rows + blockIdx.y * sizeof(RowJob));
}

template <typename Sample, typename Round>
CUDAIPC_INLINE void store_channels(const OutputJob& output, uint64_t to, Pixel pixel,
                                   const Round& round) {
  store<Sample>(to + output.channel_offset[0], round(pixel.r));
  if (output.channels == 1) return;
  store<Sample>(to + output.channel_offset[1], round(pixel.g));
  store<Sample>(to + output.channel_offset[2], round(pixel.b));
}

// Calls `use` with a function that stores a normalised pixel at an address, in the output's type.
template <typename Use>
CUDAIPC_INLINE void with_writer(const OutputJob& output, const Use& use) {
  if (output.type == SampleType::Float16) {
    use([&](uint64_t to, Pixel pixel) {
      store_channels<uint16_t>(output, to, pixel, [](float value) { return to_float16(value); });
    });
  } else if (output.type == SampleType::Float32) {
    use([&](uint64_t to, Pixel pixel) {
      store_channels<float>(output, to, pixel, [](float value) { return value; });
    });
  } else if (output.type == SampleType::BFloat16) {
    use([&](uint64_t to, Pixel pixel) {
      store_channels<uint16_t>(output, to, pixel, [](float value) {
        const uint32_t bits = bits_of(value);
        return static_cast<uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
      });
    });
  } else {
    use([&](uint64_t to, Pixel pixel) {
      store_channels<uint8_t>(output, to, pixel, [](float value) {
        // NOLINTNEXTLINE(bugprone-incorrect-roundings): the value is from 0 to 255.
        return static_cast<uint8_t>(static_cast<uint32_t>(value + 0.5F));
      });
      if (output.channels == 4) store<uint8_t>(to + output.channel_offset[3], 255);
    });
  }
}

CUDAIPC_INLINE uint64_t address_of(const RowJob& row, int32_t x, int32_t y) {
  return row.to + (x * row.x.byte_stride + y * row.y.byte_stride);
}

CUDAIPC_INLINE void store_pixel(const OutputJob& output, const RowJob& row, int32_t x, int32_t y,
                                Pixel resized) {
  const Pixel pixel = normalise<OneLane>(output, resized);
  const uint64_t to = address_of(row, x, y);
  with_writer(output, [&](const auto& write) { write(to, pixel); });
}

CUDAIPC_INLINE void store_padding(const OutputJob& output, const RowJob& row, int32_t x,
                                  int32_t y) {
  store_pixel(output, row, x, y, {output.pad[0], output.pad[1], output.pad[2]});
}

CUDAIPC_INLINE bool has_picture_at(const Axis& axis, int32_t output) {
  return output >= axis.begin && output < axis.end;
}

}  // namespace cudaipc::device
