#include <fcntl.h>
#include <gst/video/video.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string_view>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "common/pipeline.hpp"
#include "common/terminal.hpp"
#include "cudaipc/commands.hpp"
#include "cudaipc/first_frame.hpp"

namespace cudaipc::command {
namespace {

using tools::Owned;

// The caps carry the colour matrix, the range and the shape of the pixels into the conversion.
std::string encode_png(const HostFrame& frame) {
  const Owned<GstCaps> caps(gst_caps_from_string(frame.format.caps().c_str()));
  if (!caps || !gst_caps_is_fixed(caps.get())) {
    throw std::runtime_error("GStreamer cannot read the producer's caps: " + frame.format.caps());
  }
  // A producer outside GStreamer may give no rate, and interlaced frames are shown as they are.
  gst_caps_set_simple(caps.get(), "framerate", GST_TYPE_FRACTION, 1, 1, "interlace-mode",
                      G_TYPE_STRING, "progressive", nullptr);
  const Owned<GstBuffer> buffer(gst_buffer_new_memdup(frame.pixels.data(), frame.pixels.size()));
  const Owned<GstSample> raw(gst_sample_new(buffer.get(), caps.get(), nullptr, nullptr));
  const Owned<GstCaps> png_caps(gst_caps_from_string("image/png,pixel-aspect-ratio=1/1"));

  GError* failure = nullptr;
  const Owned<GstSample> png(
      gst_video_convert_sample(raw.get(), png_caps.get(), 60 * GST_SECOND, &failure));
  const Owned<GError> error(failure);
  if (!png) {
    throw std::runtime_error(std::string("The frame could not be made into a PNG, which takes ") +
                             "GStreamer's base and good plugins: " + (error ? error->message : ""));
  }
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
