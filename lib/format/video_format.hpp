#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/export.hpp"
#include "format/colorimetry.hpp"

// Pixel formats, and how a picture lies in memory.
namespace cudaipc {

inline constexpr unsigned kMaxPlanes = 4;

// A plane is rows of cells; a cell is `channels` samples of `sample_bytes` each.
struct PlaneShape {
  uint8_t channels = 0;
  uint8_t sample_bytes = 0;
  uint8_t x_shift = 0;  // log2 of the subsampling.
  uint8_t y_shift = 0;
  bool paired = false;  // Cells come in twos, as in YUY2, so an odd width rounds up.
};

// Where Y, U and V, or else R, G and B, lie in the planes.
struct Components {
  bool is_yuv = false;
  std::array<uint8_t, 3> plane{};
  std::array<uint8_t, 3> offset{};  // In samples, from the start of a row.
  uint8_t depth = 8;                // The bits that count.
  uint8_t shift = 0;                // The unused bits below them.
  uint8_t red_field = 0;            // Where all three share a sample: 0 if red is lowest, else 2.
};

struct PixelFormat {
  std::string_view name;  // GStreamer's; NUL-terminated.
  unsigned plane_count = 0;
  std::array<PlaneShape, kMaxPlanes> planes{};
  Components components{};
  bool is_bayer = false;  // If so, its name starts with the colours of its top left 2x2 samples.
};

// Those of video/x-raw, and those of video/x-bayer.
CUDAIPC_EXPORT std::span<const PixelFormat> pixel_formats();
CUDAIPC_EXPORT std::span<const PixelFormat> bayer_formats();

// Where the planes lie, counted from the start of the frame.
struct Layout {
  uint64_t size = 0;
  std::array<uint64_t, kMaxPlanes> offset{};
  std::array<uint32_t, kMaxPlanes> stride{};

  bool operator==(const Layout&) const = default;
};

// A stream's caps, with the few fields that the library itself needs.
class CUDAIPC_EXPORT VideoFormat {
 public:
  // Both throw Errc::InvalidArgument. `more_fields` is caps text such as "framerate=30/1".
  static VideoFormat from_caps(std::string_view caps);
  static VideoFormat make(std::string_view pixel_format, uint32_t width, uint32_t height,
                          std::string_view more_fields = {});
  // What a picture of this format becomes when it is turned into RGB.
  [[nodiscard]] VideoFormat converted(std::string_view rgb_format,
                                      bool is_transposed = false) const;

  // "video/x-raw, ..." or "video/x-bayer, ...", without a memory feature.
  [[nodiscard]] const std::string& caps() const { return caps_; }
  [[nodiscard]] const PixelFormat& pixels() const { return *pixels_; }
  [[nodiscard]] uint32_t width() const { return width_; }
  [[nodiscard]] uint32_t height() const { return height_; }
  // Nothing if the caps state one that is unknown.
  [[nodiscard]] const std::optional<Colorimetry>& colorimetry() const { return colorimetry_; }

  [[nodiscard]] uint32_t rows(unsigned plane) const;
  [[nodiscard]] uint32_t columns(unsigned plane) const;
  [[nodiscard]] uint32_t row_bytes(unsigned plane) const;

  // One pitch for all planes, as stock peers and encoders need, and as tight as textures allow.
  [[nodiscard]] Layout device_layout() const;
  // Padded as GStreamer pads by default, so that its consumers seldom have to rearrange it.
  [[nodiscard]] Layout host_layout() const;
  // No padding at all.
  [[nodiscard]] Layout compact_layout() const;

  // The bytes from the start of a plane to the end of its last row.
  [[nodiscard]] uint64_t extent(const Layout& layout, unsigned plane) const;
  // GStreamer reads as many chroma rows for one field of interlaced video as for the other, which
  // may be one more than rows(). Whether it does so in this plane, and the layout has room for it.
  [[nodiscard]] bool has_extra_row(const Layout& layout, unsigned plane) const;
  // Whether every row of every plane lies within layout.size.
  [[nodiscard]] bool fits(const Layout& layout) const;

 private:
  VideoFormat() = default;

  std::string caps_;
  const PixelFormat* pixels_ = nullptr;
  uint32_t width_ = 0;
  uint32_t height_ = 0;
  bool is_interlaced_ = false;
  std::optional<Colorimetry> colorimetry_;
};

}  // namespace cudaipc
