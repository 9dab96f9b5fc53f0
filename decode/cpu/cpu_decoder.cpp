#include "cpu/cpu_decoder.hpp"

#include <algorithm>

#include "base/cpus.hpp"
#include "base/process.hpp"

namespace cudaipc::decode {
namespace {

constexpr unsigned kMostThreads = 16;
constexpr int kMostHeld = 8;  // Pictures that came out while a wanted one was being proven.
constexpr const char* kDamaged = "The file is damaged there. Skip it, or copy the file again.";

// Other decoders keep some state through a flush, and are opened again. With what VP9's threads
// keep, they can crash on a GOP whose keyframe is lost.
bool flushes_cleanly(const Track& track) {
  return track.has_nal_units() || track.is_intra_only() || track.codec_id() == AV_CODEC_ID_AV1;
}

// The HEVC decoder flags no frame as damaged, and before FFmpeg 6.1 the threads of the H.264
// decoder lose that flag.
bool must_stop_at_errors(const Track& track, int threads) {
  return track.codec_id() == AV_CODEC_ID_HEVC || track.codec_id() == AV_CODEC_ID_MJPEG ||
         (track.codec_id() == AV_CODEC_ID_H264 && threads > 1 &&
          avcodec_version() < AV_VERSION_INT(60, 31, 0));
}

}  // namespace

CpuDecoder::CpuDecoder(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {
  if (gpu_) stream_.emplace(gpu_);
}

uint64_t CpuDecoder::bytes_for(const Run& run) {
  constexpr uint64_t kPicturesOfAGop = 16;
  const Track& track = *run.track();
  return track.description.format->layout(false).size *
         (track.is_intra_only() ? 2 : kPicturesOfAGop);
}

Decoder::Fit CpuDecoder::fit(const Run& run) const {
  if (track_ != run.track()) return Fit::Reconfigure;
  const bool has_all = std::ranges::all_of(run.packets(), [&](uint32_t packet) {
    return held_.contains(packet) || awaited_.contains(packet) ||
           (packet >= next_ && !is_draining_);
  });
  return has_all && start_ <= run.start() && run.start() < next_ ? Fit::Continue : Fit::SameTrack;
}

void CpuDecoder::decode(Run& run, unsigned runs_at_once) {
  if (run.start() == kNoPacket)
    return run.fail(kNoPacket, "It shares its packet with another frame.");
  std::optional<Gpu::Scope> scope;
  if (gpu_) scope.emplace(*gpu_);
  if (fit(run) != Fit::Continue) {
    const unsigned share = (usable_cpus() + runs_at_once - 1) / runs_at_once;
    restart(run, static_cast<int>(std::min(share, kMostThreads)));
  }
  // With threads, an error does not tell which packet it is of.
  if (!decode_wanted(run)) {
    restart(run, 1);
    decode_wanted(run);
  }
  // What is left at exit was never tried.
  if (process_is_exiting()) return;
  for (const uint32_t packet : run.packets()) run.fail(packet, kDamaged);
  reader_->close_file();
}

void CpuDecoder::restart(const Run& run, int threads) {
  const Track& track = *run.track();
  awaited_.clear();
  held_.clear();
  damaged_.clear();
  if (track_ != run.track()) {
    codec_.reset();
    reader_.emplace(track);
    track_ = run.track();
    bytes_ = bytes_for(run);
  }
  Codec::Settings settings{threads, must_stop_at_errors(track, threads), track.codec};
  if (track.file.is_folder) {
    // Whatever is neither goes to the first picture's decoder, which refuses it.
    const AVCodec* codec = codec_for_picture(reader_->read(run.start()));
    settings = {1, true, codec != nullptr ? codec : track.codec};
  }
  const auto is_close = [&](int present) {
    return present == settings.threads ||
           (present > 1 && settings.threads > 1 && present <= 2 * settings.threads &&
            settings.threads <= 2 * present);
  };
  if (codec_ && flushes_cleanly(track) && codec_->settings().codec == settings.codec &&
      is_close(codec_->settings().threads) &&
      &track.sequence_at(start_) == &track.sequence_at(run.start())) {
    codec_->flush();
  } else {
    codec_.emplace(track, run.start(), settings);
  }
  const PacketEntry& first = track.packets[run.start()];
  codec_->trust_start(track.codec_id() == AV_CODEC_ID_H264 && first.is_key &&
                      !first.is_recovery_point);
  start_ = next_ = run.start();
  is_draining_ = has_given_picture_ = false;
}

// False if it must be done again on one thread.
bool CpuDecoder::decode_wanted(Run& run) {
  // A decoder that keeps failing at the end must not keep us here.
  unsigned errors_at_end = 0;
  while (answer(run)) {
    if (!run.is_wanted() || errors_at_end >= kMostThreads) return true;
    FramePtr frame = make_frame();
    int result = codec_->receive(*frame);
    if (result >= 0) {
      accept(std::move(frame), run);
      continue;
    }
    if (result == AVERROR_EOF || (result == AVERROR(EAGAIN) && is_draining_)) {
      while (!awaited_.empty()) note_damage(awaited_.begin()->first);
      return answer(run);
    }
    if (result == AVERROR(EAGAIN)) result = feed(run);
    if (result >= 0) continue;
    if (codec_->settings().threads > 1) return false;
    errors_at_end += is_draining_ ? 1 : 0;
    // Packets that give no picture, such as those before the first keyframe, may well fail.
    if (awaited_.contains(next_ - 1)) note_damage(next_ - 1);
  }
  return false;
}

int CpuDecoder::feed(Run& run) {
  const Track& track = *track_;
  for (; next_ < track.packets.size(); ++next_) {
    // Pictures come out some packets after their own. Draining is quicker, but ends the GOP.
    const bool is_past_wanted = next_ > run.last_packet();
    const PacketEntry& entry = track.packets[next_];
    const bool may_be_second_field = entry.order < 0 && next_ == run.last_packet() + 1;
    // What follows a lost packet may also upset the order of the pictures before it.
    if (is_past_wanted && (!run.is_continued || entry.is_damaged) && !may_be_second_field) break;

    const bool is_leading = track.leads(next_, start_);
    // H.264 counts its pictures, and an irregular packet may hold a part of the next.
    if (is_leading && track.codec_id() != AV_CODEC_ID_H264 && start_ >= track.first_regular_packet)
      continue;
    const AVPacket& packet = reader_->read(next_);
    const bool is_disposable = track.is_disposable(next_, bytes_of(packet));
    if (is_disposable && !run.wants(next_) && (!is_past_wanted || is_leading)) continue;

    if (entry.order >= 0 && !is_leading) awaited_[next_] = is_disposable;
    if (entry.is_damaged) note_damage(next_);
    return codec_->send(next_++, packet);
  }
  is_draining_ = true;
  return codec_->send_end();
}

void CpuDecoder::accept(FramePtr frame, const Run& run) {
  const auto packet = static_cast<uint32_t>(frame->pts);
  if (!awaited_.contains(packet)) return;
  const std::vector<PacketEntry>& packets = track_->packets;
  // What should have been shown before it never will be. After a recovery point, that is no fault.
  const bool is_recovering =
      !std::exchange(has_given_picture_, true) && packets[start_].is_recovery_point;
  for (auto each = awaited_.begin(); each != awaited_.end();) {
    const uint32_t other = each++->first;
    if (packets[other].order >= packets[packet].order) continue;
    if (is_recovering) awaited_.erase(other);
    if (!is_recovering) note_damage(other);
  }
  if (is_flagged_as_damaged(*frame)) return note_damage(packet);
  awaited_.erase(packet);
  std::erase_if(held_, [&](const auto& held) {
    return !run.wants(held.first) && packets[held.first].order + kMostHeld < packets[packet].order;
  });
  const bool may_be_next =
      run.is_continued && packets[packet].order > packets[run.first_packet()].order;
  if (run.wants(packet) || may_be_next) held_[packet] = std::move(frame);
}

void CpuDecoder::note_damage(uint32_t packet) {
  const auto awaited = awaited_.extract(packet);
  if (awaited.empty() || !awaited.mapped()) damaged_.insert(packet);
}

// False at a frame that seems damaged, if threads may have lost it to a harmless error.
bool CpuDecoder::answer(Run& run) {
  while (!run.empty() && run.first_packet() < next_) {
    const uint32_t packet = run.first_packet();
    // Pictures that lead its keyframe belong to the GOP before, and it does not refer to them.
    const auto matters = [&](uint32_t other) { return !track_->leads(other, run.start()); };
    const bool is_spoilt =
        std::any_of(damaged_.lower_bound(run.start()), damaged_.upper_bound(packet), matters);
    const bool is_awaited = awaited_.contains(packet);
    const bool is_unproven =
        std::any_of(awaited_.lower_bound(run.start()), awaited_.lower_bound(packet),
                    [&](const auto& other) { return !other.second && matters(other.first); });
    if (!is_spoilt && (is_awaited || (is_unproven && held_.contains(packet)))) break;
    const auto held = held_.extract(packet);
    if (is_spoilt || held.empty()) {
      if (codec_->settings().threads > 1) return false;
      run.fail(packet, kDamaged);
    } else {
      deliver(run, packet, *held.mapped());
    }
  }
  return true;
}

void CpuDecoder::deliver(Run& run, uint32_t packet, const AVFrame& frame) {
  const PictureFormat decoded = PictureFormat::of(frame);
  std::string_view pixels = track_->wanted_pixel_format(decoded);
  if (pixels.empty() && decoded.pixel_format == track_->first_format().pixel_format) {
    pixels = run.usual_pixel_format;
  }
  FormatRef format;
  Picture picture;
  try {
    const FormatRef own = track_->format_for(decoded, decoded.nearest_pixel_format());
    format = pixels.empty() ? own : track_->format_for(decoded, pixels);
    picture = converter_.convert(frame, own->video().colorimetry().value_or(Colorimetry{}),
                                 format->video());
  } catch (const Error& error) {
    return run.fail(packet, error.what());
  }
  if (gpu_) upload(format->video(), picture);
  run.deliver(packet, format, picture, stream_ ? stream_->get() : nullptr);
}

void CpuDecoder::upload(const VideoFormat& format, Picture& picture) {
  const Layout layout = format.device_layout();
  if (!uploaded_ || uploaded_->size() < layout.size)
    uploaded_ = allocate_private(gpu_, layout.size);
  const Picture on_gpu{uploaded_->base(), true, layout};
  queue_copy(format, picture, on_gpu, gpu_.get(), stream_->get());
  // Every sink may have gone, and then nobody else would wait for the copy.
  check_cuda(driver().cuStreamSynchronize(stream_->get()), "cuStreamSynchronize");
  picture = on_gpu;
}

}  // namespace cudaipc::decode
