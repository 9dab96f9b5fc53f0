#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "format/video_format.hpp"
#include "io/ffmpeg.hpp"

namespace cudaipc::decode {

// A decoded picture in FFmpeg's terms. It is a plain value.
struct PictureFormat {
  static PictureFormat of(const AVFrame& frame);

  auto operator<=>(const PictureFormat&) const = default;

  [[nodiscard]] const AVPixFmtDescriptor& pixels() const {
    return *av_pix_fmt_desc_get(pixel_format);
  }
  [[nodiscard]] bool has_alpha() const { return (pixels().flags & AV_PIX_FMT_FLAG_ALPHA) != 0; }
  [[nodiscard]] bool is_rgb() const {
    return (pixels().flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL)) != 0;
  }
  [[nodiscard]] bool is_grey() const { return !is_rgb() && pixels().nb_components <= 2; }

  // The name of the format of ours that holds these samples, or else loses least of them.
  [[nodiscard]] std::string_view nearest_pixel_format() const;
  // The caps fields for the picture once it is in `target`. `colorimetry` replaces the stated one
  // unless it is empty.
  [[nodiscard]] std::string caps_fields(const PixelFormat& target,
                                        const std::string& colorimetry) const;

  AVPixelFormat pixel_format = AV_PIX_FMT_NONE;  // Never one of the "J" formats.
  int width = 0;
  int height = 0;
  bool is_full_range = false;
  AVColorSpace matrix = AVCOL_SPC_UNSPECIFIED;
  AVColorPrimaries primaries = AVCOL_PRI_UNSPECIFIED;
  AVColorTransferCharacteristic transfer = AVCOL_TRC_UNSPECIFIED;
  AVChromaLocation chroma_site = AVCHROMA_LOC_UNSPECIFIED;
  int pixel_width = 0;  // This and `pixel_height` are the shape of a pixel, or 0.
  int pixel_height = 0;
};

// FFmpeg's name for a format of ours, or AV_PIX_FMT_NONE if it has none in every version.
AVPixelFormat ffmpeg_format_of(std::string_view name);

}  // namespace cudaipc::decode
