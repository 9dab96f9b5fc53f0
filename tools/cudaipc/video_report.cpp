#include "cudaipc/video_report.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "format/structure_text.hpp"
#include "video/video.hpp"

namespace cudaipc::command {
namespace {

constexpr std::chrono::milliseconds kSignalInterval{50};

// Drops the pictures, and counts those that fail. Its waiter owns it, and any thread may call it.
class FailureCount final : public PictureSink {
 public:
  explicit FailureCount(uint64_t frames) : pending_(frames) {}

  void write(size_t /*tag*/, const FormatRef& /*format*/, const Picture& /*picture*/,
             CUstream /*stream*/) override {}
  void finish(size_t /*tag*/, const Error* error) noexcept override {
    const std::lock_guard lock(mutex_);
    if (error != nullptr) ++failed_;
    if (--pending_ == 0) done_.notify_all();
  }

  std::optional<uint64_t> wait_for(std::chrono::milliseconds time) {
    std::unique_lock lock(mutex_);
    if (!done_.wait_for(lock, time, [this] { return pending_ == 0; })) return std::nullopt;
    return failed_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable done_;
  uint64_t pending_;
  uint64_t failed_ = 0;
};

VideoOptions reading_for(const ProbeOptions& options) {
  cudaipc_video_options reading = CUDAIPC_VIDEO_OPTIONS_INIT;
  reading.format = "native";
  reading.track = options.track;
  if (!options.decoder) reading.device = CUDAIPC_HOST;
  return VideoOptions(reading);
}

uint64_t longest_gop(const VideoTrack& track) {
  uint64_t longest = 0;
  for (uint64_t first = 0; first < track.info().length();) {
    const uint64_t end = track.end_of_gop(first);
    longest = std::max(longest, end - first);
    first = end;
  }
  return longest;
}

Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json describe(const VideoTrack& track) {
  const TrackInfo& info = track.info();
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
          {"longest_gop", longest_gop(track)},
          {"format", stored.pixels().name},
          {"colorimetry", text_or_null(structure_field(stored.caps(), "colorimetry").value_or(""))},
          {"rotation", info.rotation},
          {"mirrored", info.is_mirrored},
          {"truncated", info.is_truncated},
          {"decoder", nullptr},
          {"bad_frames", nullptr},
          {"warning", text_or_null(info.warning)}};
}

}  // namespace

VideoReporter::VideoReporter(const ProbeOptions& options, const tools::StopSignals& signals)
    : options_(options),
      signals_(signals),
      reading_(reading_for(options)),
      pool_(reading_.open_pool()) {}

Json VideoReporter::report(const std::string& path) const {
  const Video video(path, reading_);
  TrackRef track;
  while (!(track = video.track(Clock::now() + kSignalInterval))) {
    if (signals_.arrived()) return {};
  }
  Json report = describe(*track);
  if (options_.decoder) report["decoder"] = pool_->uses_nvdec(*track) ? "nvdec" : "cpu";
  if (!options_.every_frame) return report;

  std::vector<WantedFrame> frames(track->info().length());
  for (size_t index = 0; index < frames.size(); ++index) frames[index] = {index, index};
  const auto count = std::make_shared<FailureCount>(frames.size());
  pool_->decode(track, frames, count);
  std::optional<uint64_t> failed;
  while (!(failed = count->wait_for(kSignalInterval))) {
    if (signals_.arrived()) return {};
  }
  report["bad_frames"] = *failed;
  return report;
}

}  // namespace cudaipc::command
