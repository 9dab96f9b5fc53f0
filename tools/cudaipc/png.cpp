#include "cudaipc/png.hpp"

#include <png.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "format/structure_text.hpp"

namespace cudaipc::command {
namespace {

// The peer's ratio counts only where it makes sense.
uint32_t square_width(const VideoFormat& format) {
  constexpr int64_t kMostStretch = 8;
  const auto ratio =
      parse_fraction_text(structure_field(format.caps(), "pixel-aspect-ratio").value_or(""));
  const int64_t wide = ratio ? ratio->numerator : 0;
  const int64_t tall = ratio ? ratio->denominator : 0;
  if (wide <= 0 || tall <= 0 || wide > kMostStretch * tall || tall > kMostStretch * wide) {
    return format.width();
  }
  return static_cast<uint32_t>(std::max<int64_t>((format.width() * wide + tall / 2) / tall, 1));
}

// A transform leaves alpha out.
std::byte alpha_at(const HostFrame& frame, const Layout& layout, uint64_t x, uint64_t y) {
  const PixelFormat& pixels = frame.format.pixels();
  const auto byte_at = [&](unsigned plane, uint64_t place) {
    return frame.pixels[layout.offset.at(plane) + y * layout.stride.at(plane) + place];
  };
  if (pixels.plane_count == 4) return byte_at(3, x);
  if (pixels.name.ends_with("A2_LE")) {
    return static_cast<std::byte>(std::to_integer<int>(byte_at(0, 4 * x + 3) >> 6) * 85);
  }
  if (pixels.planes[0].channels != 4 || pixels.name.ends_with('x')) return std::byte{255};
  // It has the one place among 0, 1, 2 and 3 that no colour has.
  const auto& colours = pixels.components.offset;
  return byte_at(0, 4 * x + 6 - std::accumulate(colours.begin(), colours.end(), 0));
}

Bytes to_rgba(const HostFrame& frame, uint32_t width) {
  const Bytes rgb = to_rgb(frame, width);
  const Layout layout = frame.format.host_layout();
  Bytes rgba(rgb.size() / 3 * 4);
  for (uint64_t pixel = 0; pixel < rgb.size() / 3; ++pixel) {
    std::copy_n(&rgb[3 * pixel], 3, &rgba[4 * pixel]);
    const uint64_t x = (2 * (pixel % width) + 1) * frame.format.width() / (uint64_t{2} * width);
    rgba[4 * pixel + 3] = alpha_at(frame, layout, x, pixel / width);
  }
  return rgba;
}

}  // namespace

std::string encode_png(const HostFrame& frame) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = square_width(frame.format);
  image.height = frame.format.height();
  image.format = PNG_FORMAT_RGBA;
  const Bytes rgba = to_rgba(frame, image.width);
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string png(size, '\0');
  if (png_image_write_to_memory(&image, png.data(), &size, 0, rgba.data(), 0, nullptr) == 0) {
    throw std::runtime_error(std::string("The frame could not be made into a PNG: ") +
                             image.message);
  }
  png.resize(size);
  return png;
}

}  // namespace cudaipc::command
