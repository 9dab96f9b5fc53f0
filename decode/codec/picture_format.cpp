#include "codec/picture_format.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace cudaipc::decode {
namespace {

// clang-format off
constexpr auto kFormats = std::to_array<std::pair<AVPixelFormat, std::string_view>>({
    {AV_PIX_FMT_YUV420P, "I420"},          {AV_PIX_FMT_YUV420P10LE, "I420_10LE"},
    {AV_PIX_FMT_YUV420P12LE, "I420_12LE"}, {AV_PIX_FMT_YUV422P, "Y42B"},
    {AV_PIX_FMT_YUV422P10LE, "I422_10LE"}, {AV_PIX_FMT_YUV422P12LE, "I422_12LE"},
    {AV_PIX_FMT_YUV444P, "Y444"},          {AV_PIX_FMT_YUV444P10LE, "Y444_10LE"},
    {AV_PIX_FMT_YUV444P12LE, "Y444_12LE"}, {AV_PIX_FMT_YUV444P16LE, "Y444_16LE"},
    {AV_PIX_FMT_NV12, "NV12"},             {AV_PIX_FMT_NV21, "NV21"},
    {AV_PIX_FMT_P010LE, "P010_10LE"},      {AV_PIX_FMT_P016LE, "P016_LE"},
    {AV_PIX_FMT_YUYV422, "YUY2"},          {AV_PIX_FMT_UYVY422, "UYVY"},
    {AV_PIX_FMT_RGB24, "RGB"},             {AV_PIX_FMT_BGR24, "BGR"},
    {AV_PIX_FMT_RGBA, "RGBA"},             {AV_PIX_FMT_BGRA, "BGRA"},
    {AV_PIX_FMT_ARGB, "ARGB"},             {AV_PIX_FMT_ABGR, "ABGR"},
    {AV_PIX_FMT_RGB0, "RGBx"},             {AV_PIX_FMT_BGR0, "BGRx"},
    {AV_PIX_FMT_GBRP, "GBR"},              {AV_PIX_FMT_GBRP10LE, "GBR_10LE"},
    {AV_PIX_FMT_GBRP12LE, "GBR_12LE"},     {AV_PIX_FMT_GBRP16LE, "GBR_16LE"},
    {AV_PIX_FMT_GBRAP, "GBRA"},            {AV_PIX_FMT_X2RGB10LE, "BGR10A2_LE"},
    {AV_PIX_FMT_X2BGR10LE, "RGB10A2_LE"},  {AV_PIX_FMT_GRAY8, "GRAY8"},
    {AV_PIX_FMT_GRAY10LE, "GRAY10_LE16"},  {AV_PIX_FMT_GRAY12LE, "GRAY12_LE16"},
    {AV_PIX_FMT_GRAY16LE, "GRAY16_LE"}});

constexpr auto kFullRangeAliases = std::to_array<std::pair<AVPixelFormat, AVPixelFormat>>({
    {AV_PIX_FMT_YUVJ420P, AV_PIX_FMT_YUV420P}, {AV_PIX_FMT_YUVJ422P, AV_PIX_FMT_YUV422P},
    {AV_PIX_FMT_YUVJ444P, AV_PIX_FMT_YUV444P}, {AV_PIX_FMT_YUVJ440P, AV_PIX_FMT_YUV440P},
    {AV_PIX_FMT_YUVJ411P, AV_PIX_FMT_YUV411P}});

// GStreamer's number for each of H.273's, where 0 is unstated.
constexpr std::array<uint8_t, 11> kMatrices{0, 3, 0, 0, 2, 4, 4, 5, 0, 6, 6};
constexpr std::array<uint8_t, 19> kTransfers{0, 5, 0, 0, 4, 8, 16, 6, 1, 9, 10, 0, 0, 7, 13, 11, 14, 0, 15};
constexpr std::array<uint8_t, 13> kPrimaries{0, 1, 0, 0, 2, 3, 4, 5, 6, 7, 9, 10, 11};

constexpr auto kColorimetryNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"2:3:5:1", "bt709"},       {"2:4:16:4", "bt601"},     {"2:6:11:7", "bt2020"},
    {"2:6:13:7", "bt2020-10"},  {"2:6:14:7", "bt2100-pq"}, {"2:6:15:7", "bt2100-hlg"},
    {"2:3:0:0", "bt709"},       {"2:4:0:0", "bt601"},      {"1:1:0:0", "sRGB"},
    {"1:1:7:1", "sRGB"}});
// clang-format on

constexpr unsigned kRgbMatrix = 1;
constexpr unsigned kBt709Matrix = 3;
constexpr unsigned kBt601Matrix = 4;
constexpr int kTallestStandardDefinition = 576;

template <size_t Size>
unsigned look_up(const std::array<uint8_t, Size>& table, unsigned code) {
  return code < Size ? table[code] : 0;
}

std::string colorimetry_of(const PictureFormat& picture, bool is_yuv) {
  unsigned matrix = is_yuv ? look_up(kMatrices, picture.matrix) : kRgbMatrix;
  if (matrix == 0)
    matrix = picture.height > kTallestStandardDefinition ? kBt709Matrix : kBt601Matrix;
  // A conversion to or from RGB gives the usual range of its result.
  const bool keeps_range = picture.is_grey() ? true : picture.is_rgb() != is_yuv;
  const bool is_full_range = keeps_range ? picture.is_full_range : !is_yuv;
  std::string numbers = std::string(is_full_range ? "1:" : "2:") + std::to_string(matrix) + ":" +
                        std::to_string(look_up(kTransfers, picture.transfer)) + ":" +
                        std::to_string(look_up(kPrimaries, picture.primaries));
  for (const auto& [known, name] : kColorimetryNames) {
    if (known == numbers) return std::string(name);
  }
  return numbers;
}

std::string_view chroma_site_of(AVChromaLocation site) {
  switch (site) {
    case AVCHROMA_LOC_LEFT:
    case AVCHROMA_LOC_BOTTOMLEFT:
      return "mpeg2";
    case AVCHROMA_LOC_CENTER:
    case AVCHROMA_LOC_BOTTOM:
      return "jpeg";
    case AVCHROMA_LOC_TOPLEFT:
      return "cosited";
    case AVCHROMA_LOC_TOP:
      return "v-cosited";
    default:
      return "";
  }
}

}  // namespace

PictureFormat PictureFormat::of(const AVFrame& frame) {
  PictureFormat format{.pixel_format = static_cast<AVPixelFormat>(frame.format),
                       .width = frame.width,
                       .height = frame.height,
                       .is_full_range = frame.color_range == AVCOL_RANGE_JPEG,
                       .matrix = frame.colorspace,
                       .primaries = frame.color_primaries,
                       .transfer = frame.color_trc,
                       .chroma_site = frame.chroma_location,
                       .pixel_width = frame.sample_aspect_ratio.num,
                       .pixel_height = frame.sample_aspect_ratio.den};
  for (const auto& [alias, plain] : kFullRangeAliases) {
    if (format.pixel_format != alias) continue;
    format.pixel_format = plain;
    format.is_full_range = true;
  }
  // Encoders tag RGB as limited without scaling it, and FFmpeg takes grey as full too.
  if (format.is_rgb() || format.is_grey()) format.is_full_range = true;
  return format;
}

std::string_view PictureFormat::nearest_pixel_format() const {
  const auto same =
      std::ranges::find(kFormats, pixel_format, &decltype(kFormats)::value_type::first);
  if (same != kFormats.end()) return same->second;
  const int depth = pixels().comp[0].depth;
  if (is_grey()) return depth <= 8 ? "GRAY8" : "GRAY16_LE";
  if (is_rgb()) return depth > 8 ? "GBR_16LE" : has_alpha() ? "RGBA" : "RGB";
  if (depth > 12) return "Y444_16LE";
  constexpr std::array<std::array<std::string_view, 3>, 3> kPlanar{
      {{"I420", "I420_10LE", "I420_12LE"},
       {"Y42B", "I422_10LE", "I422_12LE"},
       {"Y444", "Y444_10LE", "Y444_12LE"}}};
  const size_t sampling = pixels().log2_chroma_w == 0 ? 2 : pixels().log2_chroma_h == 0 ? 1 : 0;
  return kPlanar.at(sampling).at(depth <= 8 ? 0 : depth <= 10 ? 1 : 2);
}

std::string PictureFormat::caps_fields(const PixelFormat& target,
                                       const std::string& colorimetry) const {
  const bool is_yuv = target.components.is_yuv;
  // A replacement describes the stored samples, and so not those of a conversion to RGB.
  const bool is_replaced = !colorimetry.empty() && (is_yuv || is_rgb() || is_grey());
  std::string fields =
      "colorimetry=(string)" + (is_replaced ? colorimetry : colorimetry_of(*this, is_yuv));
  if (const std::string_view site = chroma_site_of(chroma_site); is_yuv && !site.empty()) {
    fields += ", chroma-site=(string)" + std::string(site);
  }
  const bool has_shape = pixel_width > 0 && pixel_height > 0;
  return fields + ", pixel-aspect-ratio=(fraction)" +
         (has_shape ? std::to_string(pixel_width) + "/" + std::to_string(pixel_height) : "1/1");
}

AVPixelFormat ffmpeg_format_of(std::string_view name) {
  const auto found = std::ranges::find(kFormats, name, &decltype(kFormats)::value_type::second);
  return found != kFormats.end() ? found->first : AV_PIX_FMT_NONE;
}

}  // namespace cudaipc::decode
