#include "format/colorimetry.hpp"

#include <array>
#include <cstdio>
#include <string>
#include <utility>

#include "format/structure_text.hpp"

namespace cudaipc {
namespace {

constexpr uint32_t kTallestStandardDefinition = 576;

// The values of GstVideoColorRange and GstVideoColorMatrix, in which 0 is unstated.
struct Stated {
  unsigned range = 0;
  unsigned matrix = 0;
};
constexpr unsigned kFullRange = 1;
constexpr unsigned kLastRange = 2;
constexpr unsigned kRgbMatrix = 1;
constexpr unsigned kLastMatrix = 6;

constexpr std::array<std::pair<std::string_view, Stated>, 9> kNames{{{"", {0, 0}},
                                                                     {"sRGB", {1, 1}},
                                                                     {"bt709", {2, 3}},
                                                                     {"bt601", {2, 4}},
                                                                     {"smpte240m", {2, 5}},
                                                                     {"bt2020", {2, 6}},
                                                                     {"bt2020-10", {2, 6}},
                                                                     {"bt2100-pq", {2, 6}},
                                                                     {"bt2100-hlg", {2, 6}}}};

std::optional<Stated> parse(const std::string& text) {
  for (const auto& [name, stated] : kNames) {
    if (name == text) return stated;
  }
  Stated stated;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): two digits cannot overflow.
  if (std::sscanf(text.c_str(), "%2u:%2u:", &stated.range, &stated.matrix) != 2 ||
      stated.range > kLastRange || stated.matrix > kLastMatrix) {
    return std::nullopt;
  }
  return stated;
}

}  // namespace

std::optional<Colorimetry> Colorimetry::from_caps(std::string_view caps, bool is_yuv,
                                                  uint32_t height) {
  const auto stated = parse(structure_field(caps, "colorimetry").value_or(""));
  if (!stated) return std::nullopt;
  Colorimetry result;
  if (!is_yuv) {
    // Caps that were converted from YUV often keep its colorimetry, though the samples are full.
    result.is_full_range = stated->matrix > kRgbMatrix || stated->range <= kFullRange;
    return result;
  }
  const bool is_high_definition = height > kTallestStandardDefinition;
  result.is_full_range = stated->range == kFullRange;
  result.matrix = stated->matrix > kRgbMatrix ? static_cast<Matrix>(stated->matrix - kRgbMatrix)
                  : is_high_definition        ? Matrix::Bt709
                                              : Matrix::Bt601;

  const std::string site = structure_field(caps, "chroma-site").value_or("unknown");
  const auto has = [&](std::string_view flag) {
    return ("+" + site).find("+" + std::string(flag)) != std::string::npos;
  };
  const bool is_cosited = has("cosited") || has("dv");
  result.is_cosited_down = is_cosited || has("v-cosited");
  result.is_cosited_across =
      is_cosited || has("h-cosited") || has("mpeg2") || (has("unknown") && is_high_definition);
  return result;
}

}  // namespace cudaipc
