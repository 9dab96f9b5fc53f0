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

CUDAIPC_INLINE Chroma mix(Chroma first, Chroma second, float weight) {
  return {mix(first.u, second.u, weight), mix(first.v, second.v, weight)};
}

CUDAIPC_INLINE Pixel mix(Pixel first, Pixel second, float weight) {
  return {mix(first.r, second.r, weight), mix(first.g, second.g, weight),
          mix(first.b, second.b, weight)};
}

// Loads from a source of one Packing. A frame is at most 1 GiB, so its offsets fit 32 bits.
template <Packing kPacking>
struct Reader {
  static constexpr bool kIsPaired = kPacking == Packing::Nv12 || kPacking == Packing::P010;
  static constexpr bool kIsSubsampled =
      kIsPaired || kPacking == Packing::Subsampled8 || kPacking == Packing::Subsampled16;
  static constexpr bool kIsWide =
      kPacking == Packing::P010 || kPacking == Packing::Subsampled16 || kPacking == Packing::Full16;
  static constexpr uint32_t kSampleBytes = kIsWide ? 2 : 1;

  const SourceJob& source;

  CUDAIPC_INLINE uint64_t address(int32_t component, int32_t x, int32_t y) const {
    const uint32_t step = kIsPaired        ? (component == 0 ? 1 : 2) * kSampleBytes
                          : component == 0 ? source.first_step
                                           : source.others_step;
    return source.address[component] + (y * source.row_stride[component] + x * step);
  }

  CUDAIPC_INLINE float sample(int32_t component, int32_t x, int32_t y) const {
    if constexpr (kIsWide) return load<uint16_t>(address(component, x, y));
    return load<uint8_t>(address(component, x, y));
  }

  // The place is among the chroma samples, and within them.
  CUDAIPC_INLINE Chroma chroma(int32_t x, int32_t y) const {
    if constexpr (kPacking == Packing::Nv12) {
      const uchar2 pair = load<uchar2>(address(1, x, y));
      return {static_cast<float>(pair.x), static_cast<float>(pair.y)};
    } else if constexpr (kPacking == Packing::P010) {
      const ushort2 pair = load<ushort2>(address(1, x, y));
      return {static_cast<float>(pair.x), static_cast<float>(pair.y)};
    }
    return {sample(1, x, y), sample(2, x, y)};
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
      const int32_t top = chroma_row(down.first);
      const int32_t bottom = chroma_row(down.first + 1);
      const Chroma both =
          mix(mix(chroma(left, top), chroma(right, top), across.second_weight),
              mix(chroma(left, bottom), chroma(right, bottom), across.second_weight),
              down.second_weight);
      return from_samples<OneLane>(source.colour, sample(0, x, y), both.u, both.v);
    } else if constexpr (kPacking == Packing::Fields10) {
      const uint32_t word = load<uint32_t>(address(0, x, y));
      const auto field = [&](uint32_t shift) { return static_cast<float>((word >> shift) & 1023); };
      return from_samples<OneLane>(source.colour, field(source.red_shift), field(10),
                                   field(20 - source.red_shift));
    }
    return from_samples<OneLane>(source.colour, sample(0, x, y), sample(1, x, y), sample(2, x, y));
  }
};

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

template <typename Sample, typename Round>
CUDAIPC_INLINE void store_channels(const OutputJob& output, uint64_t to, Pixel pixel,
                                   const Round& round) {
  store<Sample>(to + output.channel_offset[0], round(pixel.r));
  if (output.channels == 1) return;
  store<Sample>(to + output.channel_offset[1], round(pixel.g));
  store<Sample>(to + output.channel_offset[2], round(pixel.b));
}

CUDAIPC_INLINE void store_pixel(const OutputJob& output, const RowJob& row, int32_t x, int32_t y,
                                Pixel resized) {
  const Pixel pixel = normalise<OneLane>(output, resized);
  const uint64_t to = row.to + (x * row.x.byte_stride + y * row.y.byte_stride);
  if (output.type == SampleType::Float16) {
    store_channels<uint16_t>(output, to, pixel, [](float value) { return to_float16(value); });
  } else if (output.type == SampleType::Float32) {
    store_channels<float>(output, to, pixel, [](float value) { return value; });
  } else if (output.type == SampleType::BFloat16) {
    store_channels<uint16_t>(output, to, pixel, [](float value) {
      const uint32_t bits = bits_of(value);
      return static_cast<uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
    });
  } else {
    store_channels<uint8_t>(output, to, pixel, [](float value) {
      return static_cast<uint8_t>(static_cast<uint32_t>(value + 0.5F));
    });
    if (output.channels == 4) store<uint8_t>(to + output.channel_offset[3], 255);
  }
}

CUDAIPC_INLINE void store_padding(const OutputJob& output, const RowJob& row, int32_t x,
                                  int32_t y) {
  store_pixel(output, row, x, y, {output.pad[0], output.pad[1], output.pad[2]});
}

CUDAIPC_INLINE bool has_picture_at(const Axis& axis, int32_t output) {
  return output >= axis.begin && output < axis.end;
}

}  // namespace cudaipc::device
