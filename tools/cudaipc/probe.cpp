#include <array>
#include <cstdio>

#include "base/error.hpp"
#include "common/terminal.hpp"
#include "cudaipc/commands.hpp"
#include "cudaipc/json.hpp"
#include "format/structure_text.hpp"
#include "video/video.hpp"

namespace cudaipc::command {
namespace {

using namespace std::chrono_literals;

Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json describe(const TrackInfo& info, const std::string& decoder) {
  const VideoFormat& stored = info.format->video();
  const bool is_sideways = info.rotation % 180 != 0;
  return {{"container", info.container},
          {"codec", info.codec},
          {"track", info.track},
          {"frames", info.length()},
          {"width", is_sideways ? stored.height() : stored.width()},
          {"height", is_sideways ? stored.width() : stored.height()},
          {"fps", static_cast<double>(info.rate_numerator) / info.rate_denominator},
          {"duration", static_cast<double>(info.duration) / 1e9},
          {"format", stored.pixels().name},
          {"colorimetry", text_or_null(structure_field(stored.caps(), "colorimetry").value_or(""))},
          {"rotation", info.rotation},
          {"mirrored", info.is_mirrored},
          {"truncated", info.is_truncated},
          {"decoder", text_or_null(decoder)},
          {"warning", text_or_null(info.warning)}};
}

std::string value_text(const Json& value) {
  if (value.is_string()) return printable(value.get<std::string>());
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  if (!value.is_number_float()) return value.dump();
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.3f", value.get<double>());
  return text.data();
}

void print_text(const Json& report) {
  for (const auto& field : report.items()) {
    if (field.value().is_null()) continue;
    std::printf("%-12s %s\n", field.key().c_str(), value_text(field.value()).c_str());
  }
}

}  // namespace

int probe(const ProbeOptions& options) {
  const tools::StopSignals signals;
  cudaipc_video_options reading = CUDAIPC_VIDEO_OPTIONS_INIT;
  reading.format = "native";
  reading.track = options.track;
  Video video(options.path, VideoOptions(reading));
  TrackRef track;
  while (!(track = video.track(Clock::now() + 50ms))) {
    if (signals.arrived()) return tools::kExitInterrupted;
  }
  std::string decoder;
  if (options.decoder) decoder = video.pool()->uses_nvdec(*track) ? "nvdec" : "cpu";
  (options.json ? print_json : print_text)(describe(track->info(), decoder));
  return 0;
}

}  // namespace cudaipc::command
