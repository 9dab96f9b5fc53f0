#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace cudaipc {

// What a picture's samples mean, as far as turning them into RGB needs. Transfer functions and
// primaries are left as they are. It is a plain value.
struct Colorimetry {
  enum class Matrix : uint8_t { Rgb, Fcc, Bt709, Bt601, Smpte240m, Bt2020 };

  Matrix matrix = Matrix::Rgb;
  bool is_full_range = true;
  // A chroma sample lies on the first of its luma samples if cosited, and else between them.
  bool is_cosited_across = false;
  bool is_cosited_down = false;

  // Reads the caps fields `colorimetry` and `chroma-site`, and takes GStreamer's default for what
  // they do not state. Nothing if the colorimetry is not one that GStreamer writes.
  static std::optional<Colorimetry> from_caps(std::string_view caps, bool is_yuv, uint32_t height);
};

}  // namespace cudaipc
