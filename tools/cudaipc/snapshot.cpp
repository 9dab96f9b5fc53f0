#include <fcntl.h>
#include <gst/video/video.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <sstream>
#include <string_view>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "common/pipeline.hpp"
#include "common/terminal.hpp"
#include "cudaipc/commands.hpp"
#include "cudaipc/first_frame.hpp"
#include "wire/structure_text.hpp"

namespace cudaipc::command {
namespace {

using tools::Owned;

// Takes from the peer's caps only what shapes the picture, and only where it makes sense.
GstVideoInfo describe(const VideoFormat& format) {
  constexpr int64_t kMostStretch = 8;
  GstVideoInfo info;
  const GstVideoFormat pixels =
      gst_video_format_from_string(std::string(format.pixels().name).c_str());
  if (pixels == GST_VIDEO_FORMAT_UNKNOWN ||
      !gst_video_info_set_format(&info, pixels, format.width(), format.height())) {
    throw std::runtime_error("This GStreamer cannot convert " + format.caps());
  }
  const auto field = [&](const char* key) {
    return structure_field(format.caps(), key).value_or("");
  };
  GstVideoColorimetry colorimetry{};
  if (GST_VIDEO_INFO_IS_YUV(&info) &&
      gst_video_colorimetry_from_string(&colorimetry, field("colorimetry").c_str())) {
    if (colorimetry.matrix > GST_VIDEO_COLOR_MATRIX_RGB &&
        colorimetry.matrix <= GST_VIDEO_COLOR_MATRIX_BT2020) {
      info.colorimetry.matrix = colorimetry.matrix;
    }
    if (colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255)
      info.colorimetry.range = colorimetry.range;
  }
  const GstVideoChromaSite site = gst_video_chroma_site_from_string(field("chroma-site").c_str());
  if (site != GST_VIDEO_CHROMA_SITE_UNKNOWN) info.chroma_site = site;

  std::istringstream ratio(field("pixel-aspect-ratio"));
  int wide = 0;
  int tall = 0;
  (ratio >> wide).ignore() >> tall;
  if (wide > 0 && tall > 0 && wide <= kMostStretch * tall && tall <= kMostStretch * wide) {
    info.par_n = wide;
    info.par_d = tall;
  }
  return info;
}

Owned<GstSample> convert(const Owned<GstSample>& sample, const char* target) {
  const Owned<GstCaps> caps(gst_caps_from_string(target));
  GError* failure = nullptr;
  Owned<GstSample> converted(
      gst_video_convert_sample(sample.get(), caps.get(), 60 * GST_SECOND, &failure));
  const Owned<GError> error(failure);
  if (!converted) {
    throw std::runtime_error(std::string("The frame could not be made into a PNG, which takes ") +
                             "GStreamer's base and good plugins: " + (error ? error->message : ""));
  }
  return converted;
}

std::string encode_png(const HostFrame& frame) {
  const GstVideoInfo info = describe(frame.format);
  const Owned<GstCaps> caps(gst_video_info_to_caps(&info));
  const Owned<GstBuffer> buffer(gst_buffer_new_memdup(frame.pixels.data(), frame.pixels.size()));
  Owned<GstSample> sample(gst_sample_new(buffer.get(), caps.get(), nullptr, nullptr));
  // GStreamer's 8-bit conversion from YUV is too dark by up to 4 levels; its 16-bit one is closer.
  if (GST_VIDEO_INFO_IS_YUV(&info)) sample = convert(sample, "video/x-raw,format=ARGB64");
  const Owned<GstSample> png = convert(sample, "image/png,pixel-aspect-ratio=1/1");
  GstBuffer* encoded = gst_sample_get_buffer(png.get());
  std::string bytes(gst_buffer_get_size(encoded), '\0');
  gst_buffer_extract(encoded, 0, bytes.data(), bytes.size());
  return bytes;
}

void write_through(const std::string& path, std::string_view bytes) {
  const std::string action = "write " + tools::in_quotes(path);
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file) throw system_error(action, errno);
  while (!bytes.empty()) {
    const ssize_t count = write(file.get(), bytes.data(), bytes.size());
    if (count < 0) throw system_error(action, errno);
    bytes.remove_prefix(count);
  }
}

// A plain file is replaced in one step, so that nobody sees half of a picture. Links, pipes and
// devices such as /dev/stdout must stay what they are.
void save(const std::string& path, const std::string& bytes) {
  std::error_code unknown;
  const auto status = std::filesystem::symlink_status(path, unknown);
  if (exists(status) && !is_regular_file(status)) return write_through(path, bytes);
  GError* failure = nullptr;
  if (!g_file_set_contents(path.c_str(), bytes.data(), std::ssize(bytes), &failure)) {
    const Owned<GError> error(failure);
    const std::string_view detail = error->message;  // It ends with the system's reason.
    throw std::runtime_error("Could not write " + tools::in_quotes(path) + ":" +
                             std::string(detail.substr(detail.rfind(':') + 1)));
  }
}

}  // namespace

int snapshot(const SnapshotOptions& options) {
  const HostFrame frame =
      fetch_first_frame(options.address, static_cast<int64_t>(options.timeout_s * 1000));
  gst_init(nullptr, nullptr);
  save(options.path, encode_png(frame));
  return 0;
}

}  // namespace cudaipc::command
