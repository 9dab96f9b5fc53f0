#include "format/video_format.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/round.hpp"
#include "format/structure_text.hpp"

namespace cudaipc {
namespace {

constexpr std::string_view kMediaType = "video/x-raw";

constexpr PixelFormat packed(std::string_view name, uint8_t channels, uint8_t sample_bytes,
                             bool paired = false) {
  return {name, 1, {PlaneShape{channels, sample_bytes, 0, 0, paired}}};
}

constexpr PixelFormat planar(std::string_view name, uint8_t sample_bytes, uint8_t x_shift = 0,
                             uint8_t y_shift = 0, unsigned plane_count = 3) {
  const PlaneShape full{1, sample_bytes};
  const PlaneShape chroma{1, sample_bytes, x_shift, y_shift};
  return {name, plane_count, {full, chroma, chroma, full}};
}

constexpr PixelFormat semi_planar(std::string_view name, uint8_t sample_bytes) {
  return {name, 2, {PlaneShape{1, sample_bytes}, PlaneShape{2, sample_bytes, 1, 1}}};
}

// clang-format off
constexpr std::array kPixelFormats{
    planar("I420", 1, 1, 1),      planar("YV12", 1, 1, 1),
    semi_planar("NV12", 1),       semi_planar("NV21", 1),
    semi_planar("P010_10LE", 2),  semi_planar("P012_LE", 2),    semi_planar("P016_LE", 2),
    planar("I420_10LE", 2, 1, 1), planar("I420_12LE", 2, 1, 1),
    planar("Y444", 1),            planar("Y444_10LE", 2),
    planar("Y444_12LE", 2),       planar("Y444_16LE", 2),
    packed("BGRA", 4, 1),         packed("RGBA", 4, 1),         packed("RGBx", 4, 1),
    packed("BGRx", 4, 1),         packed("ARGB", 4, 1),         packed("ABGR", 4, 1),
    packed("RGB", 3, 1),          packed("BGR", 3, 1),
    packed("BGR10A2_LE", 1, 4),   packed("RGB10A2_LE", 1, 4),
    planar("Y42B", 1, 1),         planar("I422_10LE", 2, 1),    planar("I422_12LE", 2, 1),
    packed("YUY2", 2, 1, true),   packed("UYVY", 2, 1, true),
    planar("RGBP", 1),            planar("BGRP", 1),            planar("GBR", 1),
    planar("GBR_10LE", 2),        planar("GBR_12LE", 2),        planar("GBR_16LE", 2),
    planar("GBRA", 1, 0, 0, 4),   packed("VUYA", 4, 1),
};
// clang-format on

const PixelFormat& pixel_format_named(std::string_view name) {
  std::string known;
  for (const auto& format : kPixelFormats) {
    if (format.name == name) return format;
    known += " " + std::string(format.name);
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

VideoFormat VideoFormat::from_caps(std::string_view caps) {
  if (caps.size() > limits::kCapsBytes || !is_safe_to_parse(caps)) {
    throw Error(Errc::InvalidArgument, "The caps are past the limit of " +
                                           byte_count_text(limits::kCapsBytes) +
                                           " or nest too deeply. Remove the large fields.");
  }
  std::string_view fields = caps.substr(std::min(caps.size(), kMediaType.size()));
  if (fields.starts_with('(')) fields.remove_prefix(fields.find(')') + 1);
  if (!caps.starts_with(kMediaType) || !fields.starts_with(',')) {
    throw Error(Errc::InvalidArgument, "The caps are not those of raw video: " + printable(caps));
  }
  VideoFormat format;
  format.caps_ = std::string(kMediaType) + std::string(fields);
  format.pixels_ = &pixel_format_named(structure_field(format.caps_, "format").value_or(""));
  format.width_ = dimension(format.caps_, "width");
  format.height_ = dimension(format.caps_, "height");
  format.is_interlaced_ =
      structure_field(format.caps_, "interlace-mode").value_or("progressive") != "progressive";
  if (const uint64_t size = format.device_layout().size; size > limits::kFrameBytes) {
    throw Error(Errc::InvalidArgument,
                "A frame of " + byte_count_text(size) + " is past the limit of " +
                    byte_count_text(limits::kFrameBytes) + ". Scale the video down.");
  }
  return format;
}

VideoFormat VideoFormat::make(std::string_view pixel_format, uint32_t width, uint32_t height,
                              std::string_view more_fields) {
  return from_caps(std::string(kMediaType) + ", format=(string)" +
                   std::string(pixel_format_named(pixel_format).name) + ", width=(int)" +
                   std::to_string(width) + ", height=(int)" + std::to_string(height) +
                   (more_fields.empty() ? "" : ", ") + std::string(more_fields));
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
  return stack_planes(
      *this, [this](unsigned plane) { return round_up(row_bytes(plane), 4U); },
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
