// A frame of any pixel format, as the planes of Y4M.
#include <cstring>

#include "cudaipc/y4m.hpp"

namespace cudaipc::command {
namespace {

// One of Y, U and V within a frame's planes. It is a plain value.
struct Component {
  const std::byte* first = nullptr;
  uint64_t stride = 0;
  unsigned step = 1;   // In samples, from one of its own to the next.
  unsigned shift = 0;  // The unused bits below each.
  uint32_t columns = 0;
  uint32_t rows = 0;
};

Component component_of(const HostFrame& frame, const Y4mSampling& sampling, unsigned index) {
  const PixelFormat& pixels = frame.format.pixels();
  const unsigned plane = pixels.components.plane.at(index);
  const PlaneShape& shape = pixels.planes.at(plane);
  const Layout layout = frame.format.host_layout();
  const bool is_chroma = index > 0;
  const auto reduced = [&](uint32_t size, unsigned shift) {
    return is_chroma ? (size + (1U << shift) - 1) >> shift : size;
  };
  return {&frame.pixels[layout.offset.at(plane) +
                        size_t{pixels.components.offset.at(index)} * shape.sample_bytes],
          layout.stride.at(plane),
          shape.channels * (is_chroma && shape.paired ? 2U : 1U),
          pixels.components.shift,
          reduced(frame.format.width(), sampling.x_shift),
          reduced(frame.format.height(), sampling.y_shift)};
}

template <typename Sample>
void append_plane(const Component& from, Bytes& out) {
  const size_t row_bytes = from.columns * sizeof(Sample);
  size_t place = out.size();
  out.resize(place + row_bytes * from.rows);
  for (uint64_t row = 0; row < from.rows; ++row, place += row_bytes) {
    const std::byte* source = from.first + row * from.stride;
    std::byte* const target = &out[place];
    if (from.step == 1 && from.shift == 0) {
      std::memcpy(target, source, row_bytes);
      continue;
    }
    for (size_t at = 0; at < row_bytes;
         at += sizeof(Sample), source += from.step * sizeof(Sample)) {
      Sample sample = 0;
      std::memcpy(&sample, source, sizeof sample);
      sample >>= from.shift;
      std::memcpy(target + at, &sample, sizeof sample);
    }
  }
}

// In limited range.
void append_converted(const HostFrame& frame, Bytes& out) {
  const bool is_high_definition = frame.format.height() > kTallestStandardDefinition;
  const float red_weight = is_high_definition ? 0.2126F : 0.299F;
  const float blue_weight = is_high_definition ? 0.0722F : 0.114F;
  const float u_scale = 112.0F / 255 / (1 - blue_weight);
  const float v_scale = 112.0F / 255 / (1 - red_weight);
  const Bytes rgb = to_rgb(frame, frame.format.width());
  const size_t count = rgb.size() / 3;
  out.resize(out.size() + rgb.size());
  std::byte* const planes = &out[out.size() - rgb.size()];
  // Each offset below has a half added, by which this rounds.
  const auto level = [](float value) { return static_cast<std::byte>(static_cast<int>(value)); };
  for (size_t pixel = 0; pixel < count; ++pixel) {
    const auto channel = [&](size_t index) {
      return static_cast<float>(std::to_integer<int>(rgb[3 * pixel + index]));
    };
    const float luma = red_weight * channel(0) + (1 - red_weight - blue_weight) * channel(1) +
                       blue_weight * channel(2);
    planes[pixel] = level(16.5F + luma * (219.0F / 255));
    planes[count + pixel] = level(128.5F + (channel(2) - luma) * u_scale);
    planes[2 * count + pixel] = level(128.5F + (channel(0) - luma) * v_scale);
  }
}

}  // namespace

Y4mSampling::Y4mSampling(const PixelFormat& pixels) {
  if (pixels.components.is_yuv) {
    const PlaneShape& chroma = pixels.planes.at(pixels.components.plane[1]);
    kind = Kind::Yuv;
    x_shift = chroma.paired ? 1 : chroma.x_shift;
    y_shift = chroma.y_shift;
  } else if (pixels.name.starts_with("GRAY")) {
    kind = Kind::Grey;
  }
  if (kind != Kind::Converted) depth = pixels.components.depth;
}

Bytes y4m_frame(const HostFrame& frame) {
  const auto line = std::as_bytes(std::span(kY4mFrame));
  Bytes out;
  out.reserve(line.size() + 1 + frame.pixels.size());
  for (const std::byte letter : line) out.push_back(letter);
  out.push_back(std::byte{'\n'});
  const Y4mSampling sampling(frame.format.pixels());
  if (sampling.kind == Y4mSampling::Kind::Converted) {
    append_converted(frame, out);
    return out;
  }
  const auto append = sampling.depth > 8 ? append_plane<uint16_t> : append_plane<uint8_t>;
  for (unsigned index = 0; index < (sampling.kind == Y4mSampling::Kind::Grey ? 1 : 3); ++index) {
    append(component_of(frame, sampling, index), out);
  }
  return out;
}

}  // namespace cudaipc::command
