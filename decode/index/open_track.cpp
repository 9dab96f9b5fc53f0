#include "index/open_track.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "base/limits.hpp"
#include "base/log.hpp"
#include "bitstream/truncation.hpp"
#include "index/frame_list.hpp"
#include "index/picture_folder.hpp"
#include "index/stream_choice.hpp"

namespace cudaipc::decode {
namespace {

constexpr double kSecond = 1e9;

std::shared_ptr<Track> make_track(const FileRef& file, const TrackOptions& options) {
  auto track = std::make_shared<Track>();
  track->file = file;
  track->options = options;
  track->description.name = file.name;
  return track;
}

void choose_codec(Track& track, const AVStream& stream) {
  const AVCodecID id = stream.codecpar->codec_id;
  // Only libvpx decodes the alpha channel of WebM, which is a second stream beside the packets.
  const auto* alpha = av_dict_get(stream.metadata, "alpha_mode", nullptr, 0);
  if (!track.options.alpha_format.empty() && alpha != nullptr && alpha->value == std::string("1") &&
      (id == AV_CODEC_ID_VP8 || id == AV_CODEC_ID_VP9)) {
    track.codec = avcodec_find_decoder_by_name(id == AV_CODEC_ID_VP8 ? "libvpx" : "libvpx-vp9");
    track.needs_side_data = true;
    if (track.codec != nullptr) return;
    throw Error(Errc::Unavailable, "This FFmpeg lacks libvpx, which the alpha channel of " +
                                       track.file.name +
                                       " needs. Ask for a format with no alpha, such as RGB.");
  }
  track.codec = avcodec_find_decoder(id);
  if (track.codec != nullptr) return;
  throw Error(Errc::BadFile, "This FFmpeg has no decoder for the video of " + track.file.name +
                                 " (" + avcodec_get_name(id) +
                                 "). Install one that has, or encode it again.");
}

void describe_stream(Track& track, const Demuxer& demuxer, const AVStream& stream) {
  if (int64_t{stream.codecpar->width} * stream.codecpar->height > limits::kVideoPixels) {
    throw Error(Errc::BadFile, "The frames of " + track.file.name + " are past the limit of " +
                                   std::to_string(limits::kVideoPixels) +
                                   " pixels. Scale it down.");
  }
  track.parameters.reset(allocated(avcodec_parameters_alloc()));
  if (avcodec_parameters_copy(track.parameters.get(), stream.codecpar) < 0) throw std::bad_alloc();
  choose_codec(track, stream);
  track.stream_id = stream.id;
  track.pixel_shape = stream.sample_aspect_ratio;
  TrackInfo& info = track.description;
  info.container = demuxer.context().iformat->name;
  info.codec = avcodec_get_name(track.codec_id());
  info.track = stream.index;
  read_orientation(stream, info);
}

void set_times(Track& track, const Scan& scan, std::span<const uint32_t> shown,
               const AVStream& stream) {
  const auto is_sane = [](AVRational rate) {
    return rate.num > 0 && rate.den > 0 && av_q2d(rate) >= 1e-3 && av_q2d(rate) <= 1e5;
  };
  std::vector<AVRational> stated{stream.avg_frame_rate, stream.r_frame_rate};
  std::erase_if(stated, std::not_fn(is_sane));
  AVRational rate = stated.empty() ? AVRational{25, 1} : stated[0];
  TrackInfo& info = track.description;
  const double tick = av_q2d(stream.time_base);
  info.timestamps = rising_times(scan.packets, shown, tick, std::llround(kSecond / av_q2d(rate)));

  // A stated rate is kept if it explains the times, which the container has rounded.
  const double span = static_cast<double>(info.timestamps.back()) / kSecond;
  const auto steps = static_cast<double>(shown.size() - 1);
  const auto fits = std::ranges::find_if(stated, [&](AVRational each) {
    return std::abs(steps / av_q2d(each) - span) <= std::min(2 * tick, 2e-3) + 1e-6 * span;
  });
  if (fits != stated.end()) rate = *fits;
  if (fits == stated.end() && span > 0 && is_sane(av_d2q(steps / span, 120'000))) {
    rate = av_d2q(steps / span, 120'000);
  }
  av_reduce(&rate.num, &rate.den, rate.num, rate.den, INT32_MAX);
  info.rate_numerator = rate.num;
  info.rate_denominator = rate.den;
  info.duration = info.timestamps.back() + std::llround(kSecond / av_q2d(rate));
}

// Empty unless the video ends well before the time that the file states.
std::string early_end(const Track& track, const Scan& scan, const Demuxer& demuxer,
                      const AVStream& stream) {
  constexpr double kSlackSeconds = 0.5;
  constexpr double kSlackShare = 0.05;
  const double stated = stated_duration(demuxer, stream);
  // Some writers state the time of the end, and some the length.
  double end = static_cast<double>(track.description.duration) / kSecond;
  for (const ScannedPacket& packet : scan.packets) {
    if (!packet.has_picture || packet.pts == kNoTime) continue;
    end =
        std::max(end, (static_cast<double>(packet.pts) + static_cast<double>(scan.last_duration)) *
                          av_q2d(stream.time_base));
  }
  if (stated - end <= std::max(kSlackSeconds, kSlackShare * stated)) return {};
  std::array<char, 128> text{};
  (void)std::snprintf(text.data(), text.size(), " ends at %.1f s, but the file states %.1f s.", end,
                      stated);
  return "The video in " + track.file.name + text.data() +
         " If frames are missing, copy or download it again.";
}

bool ends_in_mid_transport_packet(const Demuxer& demuxer, uint64_t file_size) {
  return demuxer.is("mpegts") && file_size % 188 != 0 && file_size % 192 != 0 &&
         file_size % 204 != 0;
}

// Indexes the streams of one file, each with a demuxer that stands at the start.
class FileIndexer {
 public:
  FileIndexer(const FileRef& file, const TrackOptions& options, const std::atomic<bool>& cancelled)
      : input_(file), options_(options), cancelled_(cancelled) {
    is_truncated_ = is_truncated(
        [this](uint64_t offset, size_t count) { return input_.read(offset, count); }, file.size);
  }

  std::shared_ptr<Track> index() {
    const std::string& name = input_.file().name;
    // Cover art may pass for a video track, but has only one picture.
    std::shared_ptr<Track> best;
    for (const int stream : candidate_streams(open_demuxer(), options_.track, name)) {
      std::shared_ptr<Track> track = index_stream(stream);
      if (track->frames.size() > 1) return track;
      if (!best && !track->frames.empty()) best = std::move(track);
    }
    if (best) return best;
    throw Error(Errc::BadFile, name + " has no frame that can be decoded" +
                                   (is_truncated_ ? ", because it is cut off." : ".") +
                                   " Copy or record it again.");
  }

 private:
  Demuxer& open_demuxer() {
    if (demuxer_ && !is_demuxer_used_) return *demuxer_;
    try {
      demuxer_.emplace(input_, &cancelled_);
    } catch (const Error& error) {
      if (!is_truncated_ || error.code() != Errc::BadFile) throw;
      throw Error(Errc::BadFile,
                  input_.file().name +
                      " is cut off: it is shorter than its own "
                      "header says, and has lost its index. Copy or download it again.");
    }
    demuxer_->find_streams();
    is_demuxer_used_ = false;
    return *demuxer_;
  }

  std::shared_ptr<Track> start_track(int index) {
    Demuxer& demuxer = open_demuxer();
    is_demuxer_used_ = true;
    demuxer.select(index);
    auto track = make_track(input_.file(), options_);
    describe_stream(*track, demuxer, *demuxer.streams()[index]);
    return track;
  }

  std::shared_ptr<Track> index_stream(int index) {
    std::shared_ptr<Track> track = start_track(index);
    std::optional<Scan> scan;
    if (demuxer_->is("mov") && !is_truncated_ && has_one_picture_per_sample(*track)) {
      scan = scan_tables(*demuxer_, *track);
      if (!scan) track = start_track(index);
    }
    if (!scan) scan = scan_packets(*demuxer_, *track);

    const bool is_cut_off = is_truncated_ || scan->ends_in_mid_packet ||
                            ends_in_mid_transport_packet(*demuxer_, input_.file().size);
    const std::vector<uint32_t> shown = list_frames(*track, *scan, is_cut_off, cancelled_);
    if (shown.empty()) return track;
    const AVStream& stream = *demuxer_->streams()[index];
    set_times(*track, *scan, shown, stream);
    TrackInfo& info = track->description;
    info.is_truncated = is_truncated_;
    info.warning = is_cut_off ? info.name + " is cut off, and only its first " +
                                    std::to_string(shown.size()) +
                                    " frames are there. If it was copied, copy it again."
                              : early_end(*track, *scan, *demuxer_, stream);
    return track;
  }

  InputFile input_;
  const TrackOptions& options_;
  const std::atomic<bool>& cancelled_;
  bool is_truncated_ = false;
  std::optional<Demuxer> demuxer_;
  bool is_demuxer_used_ = false;
};

// Inodes are left out, because they differ between mounts.
uint64_t version_of(const Track& track) {
  std::string facts;
  for (const FileRef& file : track.file.is_folder ? track.pictures : std::span(&track.file, 1)) {
    if (track.file.is_folder) facts += file.path.substr(track.file.path.size());
    facts += "/" + std::to_string(file.size) + "/" + std::to_string(file.modified);
  }
  return hash_of(facts, {});
}

}  // namespace

TrackRef open_track(const std::string& path, const std::string& name, const TrackOptions& options,
                    const std::atomic<bool>& cancelled) {
  capture_ffmpeg_log();
  const FileRef file = FileRef::at(path, name);
  std::shared_ptr<Track> track;
  if (file.is_folder) {
    track = make_track(file, options);
    index_folder(*track, cancelled);
  } else if (file.size == 0) {
    throw Error(Errc::BadFile, name + " is empty. Copy or record it again.");
  } else {
    track = FileIndexer(file, options, cancelled).index();
  }
  track->packets.shrink_to_fit();
  track->frames.shrink_to_fit();

  const PictureFormat& first = track->first_format();
  if (first.pixel_format == AV_PIX_FMT_NONE) {
    throw Error(Errc::BadFile,
                "The first frame of " + name + " cannot be decoded. Check it with ffprobe.");
  }
  TrackInfo& info = track->description;
  info.version = version_of(*track);
  info.changes_size = std::ranges::any_of(track->sequences, [&](const Sequence& each) {
    return each.format.width != first.width || each.format.height != first.height;
  });
  try {
    const std::string_view wanted = track->wanted_pixel_format(first);
    info.format = track->format_for(first, wanted.empty() ? first.nearest_pixel_format() : wanted);
  } catch (const Error& error) {
    throw Error(Errc::BadFile, name + ": " + error.what());
  }
  CUDAIPC_LOG(Decode, Info,
              name + ": Track " + std::to_string(info.track) + " has " +
                  std::to_string(info.length()) + " frames of " + info.codec + ", as " +
                  info.format->caps());
  return track;
}

}  // namespace cudaipc::decode
