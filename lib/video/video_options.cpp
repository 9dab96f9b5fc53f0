#include "video/video_options.hpp"

#include <algorithm>

#include "base/option_checks.hpp"
#include "cuda/driver.hpp"

namespace cudaipc {
namespace {

void check_colorimetry(const std::string& text) {
  // It becomes a field of caps, so it may hold nothing that ends one.
  if (text.find_first_not_of("abcdefghijklmnopqrstuvwxyzRGB0123456789:-") == std::string::npos &&
      Colorimetry::from_caps("video/x-raw, colorimetry=(string)" + text, true, 1)) {
    return;
  }
  throw Error(Errc::InvalidArgument, "The colorimetry \"" + printable(text) +
                                         "\" is unknown. Give one such as bt709, bt601, bt2020, or "
                                         "1:4:0:0 for full-range BT.601.");
}

}  // namespace

VideoOptions::VideoOptions(const cudaipc_video_options& given)
    : upright(given.upright != 0),
      device(given.device),
      context(given.cuda_context),
      read_ahead(given.read_ahead) {
  check_range("track", given.track, CUDAIPC_FIRST_TRACK, INT32_MAX);
  check_range("device", given.device, CUDAIPC_ANY_DEVICE, INT32_MAX);
  track.track = given.track;
  track.colorimetry = given.colorimetry != nullptr ? given.colorimetry : "";
  if (!track.colorimetry.empty()) check_colorimetry(track.colorimetry);

  const std::string_view format = given.format != nullptr ? given.format : "RGB";
  if (TransformOptions::converts_to(format)) {
    conversion = TransformOptions::for_conversion(format);
    if (format.ends_with('A')) track.alpha_format = format;
  } else if (format != "native") {
    if (std::ranges::count(pixel_formats(), format, &PixelFormat::name) == 0) {
      throw Error(Errc::InvalidArgument, "The format \"" + printable(format) +
                                             "\" is unknown. Give \"native\", or a pixel format "
                                             "such as RGB, BGR or NV12.");
    }
    track.pixel_format = format;
    if (format.find('A') != std::string_view::npos) track.alpha_format = format;
  }
}

std::shared_ptr<DecoderPool> VideoOptions::open_pool() const {
  std::shared_ptr<Gpu> gpu;
  if (device != CUDAIPC_HOST && context != nullptr) {
    gpu = Gpu::adopt(context);
  } else if (device >= 0 || (device == CUDAIPC_ANY_DEVICE && why_no_gpu().empty())) {
    gpu = Gpu::primary(std::max(device, 0));
  }
  // The caller may destroy its own context as soon as it has closed what works in it.
  return decode_library().pool_for(gpu, !gpu || context == nullptr);
}

View VideoOptions::orientation(const TrackInfo& info) const {
  return upright ? View{{}, info.rotation, info.is_mirrored} : View{};
}

bool VideoOptions::copies(const TrackInfo& info, const VideoFormat& decoded) const {
  if (!conversion) return true;
  // A conversion would make the alpha channel opaque.
  const View view = orientation(info);
  return decoded.pixels().name == conversion->format().name && view.rotate == 0 && !view.flip;
}

FormatRef VideoOptions::frame_format(const TrackInfo& info, const FormatRef& decoded) const {
  if (!conversion || copies(info, decoded->video())) return decoded;
  return std::make_shared<const StreamFormat>(
      decoded->video().converted(conversion->format().name, orientation(info).rotate % 180 != 0));
}

}  // namespace cudaipc
