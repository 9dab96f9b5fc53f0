// Highway compiles this file once for each set of instructions, by including it again.
#include "preprocess/cpu_lines.hpp"

#include <array>
#include <cstring>

#include "preprocess/pixel_maths.hpp"

// The shared maths needs vectors with operators, and more targets would only slow the build.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "preprocess/cpu_lines.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cudaipc::HWY_NAMESPACE {
namespace {

#include "preprocess/colour_maths.inc"

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
template <typename T>
using LanesOf = hn::Rebind<T, Floats>;

constexpr Floats kFloats;
constexpr size_t kLanes = hn::MaxLanes(kFloats);

struct VectorLanes {
  static HWY_INLINE Vector all(float value) { return hn::Set(kFloats, value); }
  static HWY_INLINE Vector saturate(Vector value) {
    return hn::Min(hn::Max(value, all(0)), all(1));
  }
};

HWY_INLINE Vector get(const float* from) {
  return hn::LoadU(kFloats, from);
}

HWY_INLINE Rgb<Vector> get(const Line& line, size_t at) {
  return {get(line.component[0] + at), get(line.component[1] + at), get(line.component[2] + at)};
}

HWY_INLINE void put(const Rgb<Vector>& pixels, const Line& line, size_t at) {
  hn::StoreU(pixels.r, kFloats, line.component[0] + at);
  hn::StoreU(pixels.g, kFloats, line.component[1] + at);
  hn::StoreU(pixels.b, kFloats, line.component[2] + at);
}

// Calls use(bytes, at) for each vector of cells. The last few come from a copy, so that nothing is
// read past the end of the row.
template <typename Use>
HWY_INLINE void for_each_vector(const std::byte* from, size_t step, size_t sample_bytes,
                                size_t count, std::byte* scratch, const Use& use) {
  size_t at = 0;
  for (; at + kLanes < count; at += kLanes) use(from + at * step, at);
  std::memcpy(scratch, from + at * step, (count - at - 1) * step + sample_bytes);
  use(scratch, at);
}

// Each lane gets a cell, with the sample in its lowest bits.
template <uint32_t kStep>
HWY_INLINE auto load_cells(const std::byte* from) {
  const LanesOf<int32_t> words;
  const auto* bytes = reinterpret_cast<const uint8_t*>(from);
  if constexpr (kStep == 1) {
    return hn::PromoteTo(words, hn::LoadU(LanesOf<uint8_t>(), bytes));
  } else if constexpr (kStep == 3) {
    hn::Vec<LanesOf<uint8_t>> first, second, third;  // NOLINT(readability-isolate-declaration)
    hn::LoadInterleaved3(LanesOf<uint8_t>(), bytes, first, second, third);
    return hn::PromoteTo(words, first);
  } else if constexpr (kStep == 2) {
    const LanesOf<uint16_t> halves;
    return hn::PromoteTo(
        words, hn::BitCast(halves, hn::LoadU(hn::Repartition<uint8_t, decltype(halves)>(), bytes)));
  } else {
    return hn::BitCast(words, hn::LoadU(hn::Repartition<uint8_t, Floats>(), bytes));
  }
}

template <uint32_t kStep>
void load_with_step(const std::byte* from, uint32_t sample_bytes, size_t count, std::byte* scratch,
                    float* to) {
  const auto mask = hn::Set(LanesOf<int32_t>(), sample_bytes == 1 ? 0xff : 0xffff);
  for_each_vector(from, kStep, sample_bytes, count, scratch,
                  [&](const std::byte* cells, size_t at) HWY_ATTR {
                    const auto samples = hn::And(load_cells<kStep>(cells), mask);
                    hn::StoreU(hn::ConvertTo(kFloats, samples), kFloats, to + at);
                  });
}

void load(const std::byte* from, uint32_t step, uint32_t sample_bytes, size_t count,
          std::byte* scratch, float* to) {
  constexpr std::array kByStep{load_with_step<1>, load_with_step<2>, load_with_step<3>,
                               load_with_step<4>};
  kByStep.at(step - 1)(from, sample_bytes, count, scratch, to);
}

void load_fields(const std::byte* from, uint32_t red_shift, size_t count, std::byte* scratch,
                 Line to) {
  const auto mask = hn::Set(LanesOf<int32_t>(), 1023);
  for_each_vector(from, 4, 4, count, scratch, [&](const std::byte* cells, size_t at) HWY_ATTR {
    const auto field = [&](uint32_t shift) HWY_ATTR {
      const auto shifted = hn::ShiftRightSame(load_cells<4>(cells), static_cast<int>(shift));
      return hn::ConvertTo(kFloats, hn::And(shifted, mask));
    };
    put({field(red_shift), field(10), field(20 - red_shift)}, to, at);
  });
}

void double_chroma(const SourceJob& source, const float* from, size_t count, float* to) {
  const Vector to_left = VectorLanes::all(0.25F * static_cast<float>(source.chroma_left));
  const Vector to_right = VectorLanes::all(0.5F) - to_left;
  for (size_t at = 0; at < count; at += kLanes) {
    const Vector here = get(from + at);
    hn::StoreInterleaved2(mix(here, get(from + at - 1), to_left),
                          mix(here, get(from + at + 1), to_right), kFloats, to + 2 * at);
  }
}

void to_rgb(const ColourMatrix& shared_matrix, Line upper, Line lower, float lower_weight,
            size_t count, Line line) {
  const ColourMatrix matrix = shared_matrix;  // A copy cannot be changed by the stores.
  const Vector weight = VectorLanes::all(lower_weight);
  for (size_t at = 0; at < count; at += kLanes) {
    const Vector second = mix(get(upper.component[1] + at), get(lower.component[1] + at), weight);
    const Vector third = mix(get(upper.component[2] + at), get(lower.component[2] + at), weight);
    put(from_samples<VectorLanes>(matrix, get(line.component[0] + at), second, third), line, at);
  }
}

HWY_INLINE Rgb<Vector> add_weighted(const Rgb<Vector>& pixels, Vector weight,
                                    const Rgb<Vector>& sum) {
  return {hn::MulAdd(pixels.r, weight, sum.r), hn::MulAdd(pixels.g, weight, sum.g),
          hn::MulAdd(pixels.b, weight, sum.b)};
}

HWY_INLINE Rgb<Vector> black() {
  return {hn::Zero(kFloats), hn::Zero(kFloats), hn::Zero(kFloats)};
}

void add(Line line, float weight, bool is_first, size_t count, Line sum) {
  for (size_t at = 0; at < count; at += kLanes) {
    put(add_weighted(get(line, at), VectorLanes::all(weight), is_first ? black() : get(sum, at)),
        sum, at);
  }
}

void filter(Line from, const int32_t* columns, const float* weights, size_t taps, size_t stride,
            size_t count, Line to) {
  for (size_t at = 0; at < count; at += kLanes) {
    Rgb<Vector> sum = black();
    for (size_t tap = at; tap < taps * stride; tap += stride) {
      const auto places = hn::LoadU(LanesOf<int32_t>(), columns + tap);
      const Rgb<Vector> pixels{hn::GatherIndex(kFloats, from.component[0], places),
                               hn::GatherIndex(kFloats, from.component[1], places),
                               hn::GatherIndex(kFloats, from.component[2], places)};
      sum = add_weighted(pixels, get(weights + tap), sum);
    }
    put(sum, to, at);
  }
}

void clip(Line line, size_t count) {
  for (float* component : line.component) {
    for (size_t at = 0; at < count; at += kLanes) {
      hn::StoreU(VectorLanes::saturate(get(component + at)), kFloats, component + at);
    }
  }
}

template <SampleType kType>
HWY_INLINE auto rounded(Vector value) {
  if constexpr (kType == SampleType::Float32) {
    return value;
  } else if constexpr (kType == SampleType::Float16) {
    return hn::BitCast(LanesOf<uint16_t>(), hn::DemoteTo(LanesOf<hwy::float16_t>(), value));
  } else if constexpr (kType == SampleType::BFloat16) {
    // Older versions of Highway cut the bits off, where the GPU rounds to the nearest.
    const LanesOf<uint32_t> words;
    const auto bits = hn::BitCast(words, value);
    const auto half = hn::Set(words, 0x7fff) + hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    return hn::TruncateTo(LanesOf<uint16_t>(), hn::ShiftRight<16>(bits + half));
  } else {
    return hn::DemoteTo(LanesOf<uint8_t>(),
                        hn::ConvertTo(LanesOf<int32_t>(), value + VectorLanes::all(0.5F)));
  }
}

template <SampleType kType>
void pack_as(const OutputJob& shared_output, bool is_interleaved, Line line, size_t count,
             size_t channel_bytes, std::byte* to) {
  const OutputJob output = shared_output;
  const hn::DFromV<decltype(rounded<kType>(Vector()))> samples;
  using Sample = hn::TFromD<decltype(samples)>;
  const bool is_bgr = output.channel_offset[0] > output.channel_offset[2];
  auto* const first = reinterpret_cast<Sample*>(to);
  const size_t channel_samples = channel_bytes / sizeof(Sample);
  for (size_t at = 0; at < count; at += kLanes) {
    const Rgb<Vector> pixels = normalise<VectorLanes>(output, get(line, at));
    const auto a = rounded<kType>(is_bgr ? pixels.b : pixels.r);
    const auto b = rounded<kType>(pixels.g);
    const auto c = rounded<kType>(is_bgr ? pixels.r : pixels.b);
    if (!is_interleaved) {
      hn::StoreU(a, samples, first + at);
      hn::StoreU(b, samples, first + channel_samples + at);
      hn::StoreU(c, samples, first + 2 * channel_samples + at);
    } else if (output.channels == 3) {
      hn::StoreInterleaved3(a, b, c, samples, first + 3 * at);
    } else if constexpr (kType == SampleType::UInt8) {
      hn::StoreInterleaved4(a, b, c, hn::Set(samples, 255), samples, first + 4 * at);
    }
  }
}

void pack(const OutputJob& output, bool is_interleaved, Line line, size_t count,
          size_t channel_bytes, std::byte* to) {
  constexpr std::array kByType{pack_as<SampleType::Float32>, pack_as<SampleType::Float16>,
                               pack_as<SampleType::BFloat16>, pack_as<SampleType::UInt8>};
  kByType.at(static_cast<size_t>(output.type))(output, is_interleaved, line, count, channel_bytes,
                                               to);
}

const LineSteps* steps() {
  static constexpr LineSteps kSteps{load, load_fields, double_chroma, to_rgb,
                                    add,  filter,      clip,          pack};
  return &kSteps;
}

}  // namespace
}  // namespace cudaipc::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cudaipc {

// Highway's own dispatch would need its shared library, which is too new for a portable wheel.
const LineSteps& line_steps() {
#if HWY_TARGETS & HWY_AVX3
  if (__builtin_cpu_supports("x86-64-v4")) return *N_AVX3::steps();
#endif
#if HWY_TARGETS & HWY_AVX2
  if (__builtin_cpu_supports("x86-64-v3")) return *N_AVX2::steps();
#endif
  return *HWY_STATIC_DISPATCH(steps)();
}

}  // namespace cudaipc
#endif
