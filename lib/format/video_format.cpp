#include "format/video_format.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/round.hpp"
#include "format/caps_text.hpp"
#include "format/structure_text.hpp"

namespace cudaipc {
namespace {

using Three = std::array<uint8_t, 3>;

constexpr bool kYuv = true;
constexpr bool kRgb = false;

constexpr PixelFormat packed(std::string_view name, bool is_yuv, uint8_t channels, Three offsets) {
  return {name, 1, {PlaneShape{channels, 1, 0, 0, channels == 2}}, {is_yuv, {}, offsets}};
}

constexpr PixelFormat bit_fields(std::string_view name, uint8_t red_field) {
  return {name, 1, {PlaneShape{1, 4}}, {kRgb, {}, {}, 10, 0, red_field}};
}

constexpr uint8_t bytes_for(uint8_t depth) {
  return depth > 8 ? 2 : 1;
}

constexpr PixelFormat planar_yuv(std::string_view name, uint8_t depth, uint8_t x_shift,
                                 uint8_t y_shift, Three planes = {0, 1, 2}) {
  const PlaneShape chroma{1, bytes_for(depth), x_shift, y_shift};
  return {name, 3, {PlaneShape{1, bytes_for(depth)}, chroma, chroma}, {kYuv, planes, {}, depth}};
}

constexpr PixelFormat planar_rgb(std::string_view name, uint8_t depth, Three planes,
                                 unsigned plane_count = 3) {
  const PlaneShape full{1, bytes_for(depth)};
  return {name, plane_count, {full, full, full, full}, {kRgb, planes, {}, depth}};
}

constexpr PixelFormat semi_planar(std::string_view name, uint8_t depth, Three offsets = {0, 0, 1}) {
  const uint8_t bytes = bytes_for(depth);
  return {name,
          2,
          {PlaneShape{1, bytes}, PlaneShape{2, bytes, 1, 1}},
          {kYuv, {0, 1, 1}, offsets, depth, static_cast<uint8_t>(8 * bytes - depth)}};
}

// Its one plane stands for each of red, green and blue.
constexpr PixelFormat grey(std::string_view name, uint8_t depth) {
  return planar_rgb(name, depth, {0, 0, 0}, 1);
}

constexpr PixelFormat bayer(std::string_view name, uint8_t depth) {
  PixelFormat format = grey(name, depth);
  format.is_bayer = true;
  return format;
}

// clang-format off
constexpr std::array kPixelFormats{
    planar_yuv("I420", 8, 1, 1),           planar_yuv("YV12", 8, 1, 1, {0, 2, 1}),
    semi_planar("NV12", 8),                semi_planar("NV21", 8, {0, 1, 0}),
    semi_planar("P010_10LE", 10),          semi_planar("P012_LE", 12),
    semi_planar("P016_LE", 16),
    planar_yuv("I420_10LE", 10, 1, 1),     planar_yuv("I420_12LE", 12, 1, 1),
    planar_yuv("Y444", 8, 0, 0),           planar_yuv("Y444_10LE", 10, 0, 0),
    planar_yuv("Y444_12LE", 12, 0, 0),     planar_yuv("Y444_16LE", 16, 0, 0),
    packed("BGRA", kRgb, 4, {2, 1, 0}),    packed("RGBA", kRgb, 4, {0, 1, 2}),
    packed("RGBx", kRgb, 4, {0, 1, 2}),    packed("BGRx", kRgb, 4, {2, 1, 0}),
    packed("ARGB", kRgb, 4, {1, 2, 3}),    packed("ABGR", kRgb, 4, {3, 2, 1}),
    packed("RGB", kRgb, 3, {0, 1, 2}),     packed("BGR", kRgb, 3, {2, 1, 0}),
    bit_fields("BGR10A2_LE", 2),           bit_fields("RGB10A2_LE", 0),
    planar_yuv("Y42B", 8, 1, 0),           planar_yuv("I422_10LE", 10, 1, 0),
    planar_yuv("I422_12LE", 12, 1, 0),
    packed("YUY2", kYuv, 2, {0, 1, 3}),    packed("UYVY", kYuv, 2, {1, 0, 2}),
    planar_rgb("RGBP", 8, {0, 1, 2}),      planar_rgb("BGRP", 8, {2, 1, 0}),
    planar_rgb("GBR", 8, {2, 0, 1}),       planar_rgb("GBR_10LE", 10, {2, 0, 1}),
    planar_rgb("GBR_12LE", 12, {2, 0, 1}), planar_rgb("GBR_16LE", 16, {2, 0, 1}),
    planar_rgb("GBRA", 8, {2, 0, 1}, 4),   packed("VUYA", kYuv, 4, {2, 1, 0}),
    grey("GRAY8", 8),                      grey("GRAY16_LE", 16),
};

constexpr std::array kBayerFormats{
    bayer("bggr", 8),      bayer("gbrg", 8),      bayer("grbg", 8),      bayer("rggb", 8),
    bayer("bggr10le", 10), bayer("gbrg10le", 10), bayer("grbg10le", 10), bayer("rggb10le", 10),
    bayer("bggr12le", 12), bayer("gbrg12le", 12), bayer("grbg12le", 12), bayer("rggb12le", 12),
    bayer("bggr14le", 14), bayer("gbrg14le", 14), bayer("grbg14le", 14), bayer("rggb14le", 14),
    bayer("bggr16le", 16), bayer("gbrg16le", 16), bayer("grbg16le", 16), bayer("rggb16le", 16),
};
// clang-format on

// Files have these, but the elements do not take them.
constexpr std::array kFileFormats{grey("GRAY10_LE16", 10), grey("GRAY12_LE16", 12)};

std::string media_type_of(const PixelFormat& pixels) {
  return pixels.is_bayer ? "video/x-bayer" : "video/x-raw";
}

const PixelFormat& pixel_format_named(std::string_view name) {
  const auto* const found = std::ranges::find(kFileFormats, name, &PixelFormat::name);
  if (found != kFileFormats.end()) return *found;
  std::string known;
  for (const auto formats : {pixel_formats(), bayer_formats()}) {
    for (const PixelFormat& format : formats) {
      if (format.name == name) return format;
      known += " " + std::string(format.name);
    }
  }
  throw Error(Errc::InvalidArgument,
              "The pixel format \"" + printable(name) + "\" is not supported. Use one of:" + known);
}

uint32_t dimension(std::string_view caps, const std::string& key) {
  const std::string text = structure_field(caps, key).value_or("");
  uint32_t value = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (problem != std::errc{} || end != text.data() + text.size() || value == 0 ||
      value > limits::kDimension) {
    throw Error(Errc::InvalidArgument, "The " + key + " must be from 1 to " +
                                           std::to_string(limits::kDimension) + ", not \"" +
                                           printable(text) + "\".");
  }
  return value;
}

// Lays the planes out one after another.
template <typename StrideOf>
Layout stack_planes(const VideoFormat& format, StrideOf stride_of, uint32_t first_plane_rows,
                    uint32_t later_rows_step = 1) {
  Layout layout;
  for (unsigned plane = 0; plane < format.pixels().plane_count; ++plane) {
    layout.offset.at(plane) = layout.size;
    layout.stride.at(plane) = stride_of(plane);
    layout.size += uint64_t{stride_of(plane)} *
                   (plane == 0 ? first_plane_rows : round_up(format.rows(plane), later_rows_step));
  }
  return layout;
}

}  // namespace

std::span<const PixelFormat> pixel_formats() {
  return kPixelFormats;
}

std::span<const PixelFormat> bayer_formats() {
  return kBayerFormats;
}

VideoFormat VideoFormat::from_caps(std::string_view caps) {
  VideoFormat format;
  format.caps_ = plain_caps(caps);
  const std::string_view media_type = media_type_in(caps);
  if (media_type == "video/x-raw" || media_type == "video/x-bayer") {
    format.pixels_ = &pixel_format_named(structure_field(format.caps_, "format").value_or(""));
  }
  if (format.pixels_ == nullptr || media_type != media_type_of(*format.pixels_)) {
    throw Error(Errc::InvalidArgument, "The caps are not those of raw video: " + printable(caps));
  }
  format.width_ = dimension(format.caps_, "width");
  format.height_ = dimension(format.caps_, "height");
  format.is_interlaced_ =
      structure_field(format.caps_, "interlace-mode").value_or("progressive") != "progressive";
  format.colorimetry_ =
      Colorimetry::from_caps(format.caps_, format.pixels_->components.is_yuv, format.height_);
  if (const uint64_t size = format.device_layout().size; size > limits::kFrameBytes) {
    throw Error(Errc::InvalidArgument,
                "A frame of " + byte_count_text(size) + " is past the limit of " +
                    byte_count_text(limits::kFrameBytes) + ". Scale the video down.");
  }
  return format;
}

VideoFormat VideoFormat::make(std::string_view pixel_format, uint32_t width, uint32_t height,
                              std::string_view more_fields) {
  const PixelFormat& pixels = pixel_format_named(pixel_format);
  return from_caps(media_type_of(pixels) + ", format=(string)" + std::string(pixels.name) +
                   ", width=(int)" + std::to_string(width) + ", height=(int)" +
                   std::to_string(height) + (more_fields.empty() ? "" : ", ") +
                   std::string(more_fields));
}

VideoFormat VideoFormat::converted(std::string_view rgb_format, bool is_transposed) const {
  std::string fields = "colorimetry=(string)sRGB";
  for (const std::string key : {"framerate", "pixel-aspect-ratio"}) {
    std::string value = structure_field(caps_, key).value_or("");
    const size_t slash = value.find('/');
    if (value.empty() || value.find_first_not_of("0123456789/") != std::string::npos) continue;
    if (is_transposed && key != "framerate" && slash != std::string::npos) {
      value = value.substr(slash + 1) + "/" + value.substr(0, slash);
    }
    fields.append(", ").append(key).append("=(fraction)").append(value);
  }
  return make(rgb_format, is_transposed ? height_ : width_, is_transposed ? width_ : height_,
              fields);
}

uint32_t VideoFormat::rows(unsigned plane) const {
  const unsigned shift = pixels_->planes.at(plane).y_shift;
  return (height_ + (1U << shift) - 1) >> shift;
}

uint32_t VideoFormat::columns(unsigned plane) const {
  const PlaneShape& shape = pixels_->planes.at(plane);
  const uint32_t columns = (width_ + (1U << shape.x_shift) - 1) >> shape.x_shift;
  return shape.paired ? round_up(columns, 2U) : columns;
}

uint32_t VideoFormat::row_bytes(unsigned plane) const {
  const PlaneShape& shape = pixels_->planes.at(plane);
  return columns(plane) * shape.channels * shape.sample_bytes;
}

Layout VideoFormat::device_layout() const {
  constexpr uint32_t kTexturePitchStep = 32;
  constexpr uint32_t kTextureAddressStep = 512;
  uint32_t widest = 0;
  for (unsigned plane = 0; plane < pixels_->plane_count; ++plane) {
    widest = std::max(widest, row_bytes(plane));
  }
  // Three-byte pixels are never read through a texture. Encoders expect each plane right behind
  // the last, so only a wider pitch can bring a plane onto a texture's address step.
  for (uint32_t step = pixels_->planes[0].channels == 3 ? 4 : kTexturePitchStep;; step *= 2) {
    const Layout layout =
        stack_planes(*this, [&](unsigned) { return round_up(widest, step); }, height_);
    if (std::ranges::all_of(layout.offset,
                            [](uint64_t offset) { return offset % kTextureAddressStep == 0; })) {
      return layout;
    }
  }
}

Layout VideoFormat::host_layout() const {
  const uint32_t rows_per_chroma_row = 1U << pixels_->planes[1].y_shift;
  // GStreamer pads Bayer rows to four samples, and all others to four bytes.
  const uint32_t step = pixels_->is_bayer ? 4U * pixels_->planes[0].sample_bytes : 4U;
  return stack_planes(
      *this, [&](unsigned plane) { return round_up(row_bytes(plane), step); },
      round_up(height_, rows_per_chroma_row), is_interlaced_ ? rows_per_chroma_row : 1);
}

Layout VideoFormat::compact_layout() const {
  return stack_planes(*this, [this](unsigned plane) { return row_bytes(plane); }, height_);
}

uint64_t VideoFormat::extent(const Layout& layout, unsigned plane) const {
  return (uint64_t{layout.stride.at(plane)} * (rows(plane) - 1)) + row_bytes(plane);
}

bool VideoFormat::has_extra_row(const Layout& layout, unsigned plane) const {
  if (!is_interlaced_ || pixels_->planes.at(plane).y_shift == 0 || rows(plane) % 2 == 0)
    return false;
  const uint64_t begin = layout.offset.at(plane);
  const uint64_t end = begin + extent(layout, plane) + layout.stride.at(plane);
  return end <= layout.size && std::ranges::none_of(layout.offset, [&](uint64_t other) {
           return other > begin && other < end;
         });
}

bool VideoFormat::fits(const Layout& layout) const {
  if (layout.size > limits::kFrameBytes) return false;
  for (unsigned plane = 0; plane < pixels_->plane_count; ++plane) {
    const uint64_t offset = layout.offset.at(plane);
    const uint64_t stride = layout.stride.at(plane);
    if (stride < row_bytes(plane) || stride > limits::kFrameBytes || offset > layout.size ||
        extent(layout, plane) > layout.size - offset) {
      return false;
    }
  }
  return true;
}

}  // namespace cudaipc
