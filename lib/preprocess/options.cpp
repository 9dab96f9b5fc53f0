#include "preprocess/options.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>
#include <string>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/option_checks.hpp"

namespace cudaipc {
namespace {

constexpr OutputFormat kRgb{"RGB", 3, {0, 1, 2}};
constexpr OutputFormat kBgr{"BGR", 3, {2, 1, 0}};
constexpr std::array kTensorFormats{kRgb, kBgr, OutputFormat{"GRAY", 1, {}}};
constexpr std::array kFrameFormats{kRgb,
                                   kBgr,
                                   OutputFormat{"RGBA", 4, {0, 1, 2, 3}},
                                   OutputFormat{"BGRA", 4, {2, 1, 0, 3}},
                                   OutputFormat{"RGBx", 4, {0, 1, 2, 3}},
                                   OutputFormat{"BGRx", 4, {2, 1, 0, 3}},
                                   OutputFormat{"RGBP", 3, {0, 1, 2}, true},
                                   OutputFormat{"BGRP", 3, {2, 1, 0}, true}};

const OutputFormat& format_named(std::span<const OutputFormat> formats, std::string_view name) {
  std::string known;
  for (const OutputFormat& format : formats) {
    if (format.name == name) return format;
    known += std::string(known.empty() ? "" : ", ") + format.name;
  }
  throw Error(Errc::InvalidArgument,
              "format must be one of " + known + ", not \"" + printable(name) + "\".");
}

void require(bool condition, const char* complaint) {
  if (!condition) throw Error(Errc::InvalidArgument, complaint);
}

// A C program may store any number in an enum, which C++ must not read as one.
template <typename Enum>
bool is_up_to(const Enum& value, Enum last) {
  return std::bit_cast<unsigned>(value) <= static_cast<unsigned>(last);
}

void check_normalisation(const cudaipc_transform_options& given, uint32_t channels) {
  constexpr float kLargestFloat16 = 65504;
  const float largest = given.dtype == CUDAIPC_DTYPE_FLOAT16 ? kLargestFloat16 : 1e38F;
  for (uint32_t channel = 0; channel < channels; ++channel) {
    const float mean = given.mean[channel];
    const float deviation = given.std[channel];
    require(std::isfinite(mean) && std::isfinite(deviation) && deviation > 0,
            "mean and std must be finite, and std above 0.");
    require(std::max(std::abs(mean), std::abs(1 - mean)) / deviation <= largest,
            "With this mean and std, the results are too large for the dtype.");
    require(given.dtype != CUDAIPC_DTYPE_UINT8 || (mean == 0 && deviation == 1),
            "uint8 samples are not normalised: leave out mean and std, or choose a float dtype.");
    require(given.pad[channel] >= 0 && given.pad[channel] <= 255, "pad must be from 0 to 255.");
  }
}

}  // namespace

TransformOptions::TransformOptions(const cudaipc_transform_options& given)
    : given_(given),
      format_(&format_named(kTensorFormats, given.format != nullptr ? given.format : "RGB")) {
  given_.format = nullptr;  // The caller's text may not last.
  check_range("width", given.width, 0, limits::kDimension);
  check_range("height", given.height, 0, limits::kDimension);
  check_range("threads", given.threads, 0, limits::kTransformThreads);
  require(is_up_to(given.fit, CUDAIPC_FIT_CROP), "fit must be stretch, letterbox or crop.");
  require(is_up_to(given.layout, CUDAIPC_LAYOUT_HWC), "layout must be CHW or HWC.");
  require(is_up_to(given.dtype, CUDAIPC_DTYPE_UINT8),
          "dtype must be float32, float16, bfloat16 or uint8.");
  require(is_up_to(given.filter, CUDAIPC_FILTER_NEAREST),
          "filter must be bilinear, bicubic or nearest.");
  check_rotation(given.rotate);
  check_normalisation(given, format_->channels);
}

TransformOptions TransformOptions::for_conversion(std::string_view pixel_format) {
  cudaipc_transform_options given = CUDAIPC_TRANSFORM_OPTIONS_INIT;
  const OutputFormat& format = format_named(kFrameFormats, pixel_format);
  given.dtype = CUDAIPC_DTYPE_UINT8;
  given.layout = format.is_planar ? CUDAIPC_LAYOUT_CHW : CUDAIPC_LAYOUT_HWC;
  TransformOptions options(given);
  options.format_ = &format;
  return options;
}

bool TransformOptions::converts_to(std::string_view pixel_format) {
  return std::ranges::count(kFrameFormats, pixel_format, &OutputFormat::name) > 0;
}

uint32_t TransformOptions::sample_bytes() const {
  return given_.dtype == CUDAIPC_DTYPE_FLOAT32 ? 4 : given_.dtype == CUDAIPC_DTYPE_UINT8 ? 1 : 2;
}

void check_rotation(int degrees) {
  if (degrees % 90 == 0) return;
  throw Error(Errc::InvalidArgument,
              "rotate must be 0, 90, 180 or 270 degrees, not " + std::to_string(degrees) + ".");
}

}  // namespace cudaipc
