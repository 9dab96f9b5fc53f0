#include "nvdec/nvdec_decoder.hpp"

#include <algorithm>
#include <thread>

#include "base/log.hpp"
#include "base/time_limits.hpp"

namespace cudaipc::decode {
namespace {

// Pictures that the engine is given beyond one that is mapped, so that it never waits for us.
constexpr size_t kPicturesAhead = 3;

// NVDEC has not done what the index promised. The decoder itself is still sound.
struct Doubt : std::runtime_error {
  using std::runtime_error::runtime_error;
};

NvdecKind kind_of(const Track& track, const PictureFormat& picture) {
  // The pool sends no other runs here.
  return NvdecKind::of(track.codec_id(), picture).value_or(NvdecKind{});
}

// In these a packet may decode hidden pictures or show an old one, and none is shown out of order.
bool tells_pictures_by_display(const Track& track) {
  return track.codec_id() == AV_CODEC_ID_VP8 || track.codec_id() == AV_CODEC_ID_VP9 ||
         track.codec_id() == AV_CODEC_ID_AV1;
}

// The others have their headers in every keyframe.
bool needs_headers(const Track& track) {
  return !tells_pictures_by_display(track) && track.codec_id() != AV_CODEC_ID_MJPEG;
}

}  // namespace

uint64_t NvdecDecoder::bytes_for(const Run& run) {
  const PictureFormat& picture = run.track()->sequence_at(run.start()).format;
  return NvdecSession::bytes_for(kind_of(*run.track(), picture), picture.width, picture.height);
}

Decoder::Fit NvdecDecoder::fit(const Run& run) const {
  const PictureFormat& picture = run.track()->sequence_at(run.start()).format;
  if (!session_) return Fit::Reconfigure;
  if (session_->kind() != kind_of(*run.track(), picture)) return Fit::None;
  if (picture.width != sequence_->format.width || picture.height != sequence_->format.height) {
    return session_->has_room_for(picture.width, picture.height) ? Fit::Reconfigure : Fit::None;
  }
  if (track_ != run.track()) return Fit::SameFormat;
  const bool is_on_the_way =
      can_continue_ && picture == sequence_->format && start_ <= run.start() && run.start() < next_;
  return is_on_the_way &&
                 std::ranges::all_of(
                     run.packets(),
                     [&](uint32_t packet) { return packet >= next_ || resident_.contains(packet); })
             ? Fit::Continue
             : Fit::SameTrack;
}

void NvdecDecoder::decode(Run& run, unsigned /*runs_at_once*/) {
  const Gpu::Scope scope(*gpu_);
  run_ = &run;
  try {
    if (fit(run) != Fit::Continue) restart(run);
    decode_wanted();
  } catch (const Doubt& doubt) {
    CUDAIPC_LOG(Decode, Info,
                track_->description.name + ": The CPU decodes the GOP at packet " +
                    std::to_string(run.start()) + ", because " + doubt.what() + ".");
    can_continue_ = false;
    parser_.reset();
  }
  reader_->close_file();
}

void NvdecDecoder::restart(const Run& run) {
  const Track& track = *run.track();
  // Pictures of a run that was cancelled may still be on their way.
  for (const Submitted& picture : std::exchange(submitted_, {})) wait_for(picture.surface);
  resident_.clear();
  lacks_second_field_ = false;
  parsed_packet_ = kNoPacket;
  const Sequence& sequence = track.sequence_at(run.start());
  if (parser_ && track_ == run.track() && sequence_ == &sequence) {
    parse({}, CUVID_PKT_ENDOFSTREAM);
  } else {
    parser_.reset();
    if (track_ != run.track()) reader_.emplace(track);
    track_ = run.track();
    sequence_ = &sequence;
    const NvdecKind kind = kind_of(track, sequence.format);
    format_ = track.format_for(sequence.format, kind.pixel_format());
    CUVIDPARSERPARAMS parameters{};
    parameters.CodecType = kind.codec;
    parameters.ulMaxNumDecodeSurfaces = 1;
    parameters.pUserData = this;
    parameters.pfnSequenceCallback = call<CUVIDEOFORMAT, &NvdecDecoder::on_sequence>;
    parameters.pfnDecodePicture = call<CUVIDPICPARAMS, &NvdecDecoder::on_decode>;
    parameters.pfnDisplayPicture = call<CUVIDPARSERDISPINFO, &NvdecDecoder::on_display>;
    CUvideoparser parser = nullptr;
    check_cuda(nvcuvid()->cuvidCreateVideoParser(&parser, &parameters), "cuvidCreateVideoParser");
    parser_.reset(parser);
  }
  start_ = next_ = run.start();
  can_continue_ = true;
}

void NvdecDecoder::decode_wanted() {
  for (const uint32_t packet : run_->packets()) {
    if (packet < next_) submitted_.push_back({resident_.at(packet), packet});
  }
  const auto is_wanted = [&](const Submitted& picture) { return run_->wants(picture.packet); };
  while (next_ < track_->packets.size() && run_->is_wanted() &&
         (next_ <= run_->last_packet() || lacks_second_field_)) {
    feed(next_++);
    if (submitted_.size() > kPicturesAhead &&
        is_wanted(submitted_[submitted_.size() - kPicturesAhead - 1])) {
      retire(submitted_.size() - kPicturesAhead);
    }
  }
  if (lacks_second_field_) throw Doubt("a field is missing");
  if (run_->is_wanted()) retire(submitted_.size());
}

void NvdecDecoder::feed(uint32_t number) {
  const Track& track = *track_;
  const PacketEntry& entry = track.packets[number];
  if (entry.is_damaged) throw Doubt("a packet is damaged");
  const bool is_leading = track.leads(number, start_);
  if (is_leading && track.codec_id() != AV_CODEC_ID_H264) return;
  const std::string_view packet = bytes_of(reader_->read(number));
  if (!run_->wants(number) && track.is_disposable(number, packet)) return;

  const Sequence& sequence = track.sequence_at(number);
  if (sequence.format != sequence_->format) throw Doubt("its format changes");
  const bool is_first = number == start_ || number == sequence.first_packet;
  bytes_.assign(is_first && needs_headers(track) ? std::string_view(sequence.headers) : "");
  if (track.has_nal_units()) {
    sequence.syntax.append_annex_b(bytes_, packet);
  } else {
    bytes_ += packet;
  }
  if (bytes_.empty()) return;
  parsed_packet_ = is_leading ? kLeadingPacket : entry.order >= 0 ? number : kNoPacket;
  parsed_pictures_ = 0;
  // With that flag the parser calls back at once, and not when the next picture starts.
  parse(bytes_, CUVID_PKT_ENDOFPICTURE);
  if (!is_leading && parsed_pictures_ != (entry.order >= 0 ? 1 : 0)) {
    throw Doubt("NVDEC found " + std::to_string(parsed_pictures_) + " pictures in a packet");
  }
}

void NvdecDecoder::parse(std::string_view bytes, unsigned long flags) {
  CUVIDSOURCEDATAPACKET packet{};
  packet.flags = flags;
  packet.payload = reinterpret_cast<const unsigned char*>(bytes.data());
  packet.payload_size = bytes.size();
  const CUresult result = nvcuvid()->cuvidParseVideoData(parser_.get(), &packet);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  if (result != CUDA_SUCCESS) throw Doubt("NVDEC's parser refused a packet");
}

template <typename Argument, int (NvdecDecoder::*Handler)(Argument&)>
int NvdecDecoder::call(void* self, Argument* argument) {
  auto& decoder = *static_cast<NvdecDecoder*>(self);
  if (decoder.failure_) return 0;
  try {
    return argument != nullptr ? (decoder.*Handler)(*argument) : 1;
  } catch (...) {
    decoder.failure_ = std::current_exception();
    return 0;
  }
}

int NvdecDecoder::on_sequence(CUVIDEOFORMAT& format) {
  const PictureFormat& expected = sequence_->format;
  const NvdecKind kind = kind_of(*track_, expected);
  // NVDEC rounds an odd size up. Any other surplus may be a crop on the left or at the top, which
  // its parser does not report.
  const int slack = kind.chroma == cudaVideoChromaFormat_420 ? 1 : 0;
  const int more_width = format.display_area.right - format.display_area.left - expected.width;
  const int more_height = format.display_area.bottom - format.display_area.top - expected.height;
  if (kind != NvdecKind{format.codec, format.chroma_format, format.bit_depth_luma_minus8 + 8U} ||
      more_width < 0 || more_width > slack || more_height < 0 || more_height > slack ||
      format.display_area.left < 0 || format.display_area.top < 0 ||
      std::cmp_greater(format.display_area.right, format.coded_width + format.coded_width % 2) ||
      std::cmp_greater(format.display_area.bottom, format.coded_height + format.coded_height % 2)) {
    throw Doubt("NVDEC found another format or size than the index has");
  }
  retire(submitted_.size());
  resident_.clear();
  if (!session_ || session_->kind() != kind || !session_->adapt_to(format)) {
    session_.emplace(gpu_, kind, format);
  }
  left_ = format.display_area.left;
  top_ = format.display_area.top;
  return static_cast<int>(session_->surfaces());
}

int NvdecDecoder::on_decode(CUVIDPICPARAMS& picture) {
  if (!session_) throw Doubt("a picture came before its headers");
  const int surface = picture.CurrPicIdx;
  const bool is_second_field = picture.field_pic_flag != 0 && picture.second_field != 0;
  if (std::exchange(lacks_second_field_, picture.field_pic_flag != 0 && !is_second_field) !=
      is_second_field) {
    throw Doubt("a field is missing");
  }
  if (!is_second_field) vacate(surface);
  // With film grain, the picture without it goes to a second surface.
  if (track_->codec_id() == AV_CODEC_ID_AV1) vacate(picture.CodecSpecific.av1.decodePicIdx);
  session_->decode(picture);
  if (is_second_field) return 1;
  if (tells_pictures_by_display(*track_)) {
    submitted_.push_back({surface, kNoPacket});
  } else {
    note_picture(surface);
  }
  return 1;
}

void NvdecDecoder::vacate(int surface) {
  const auto last_use =
      std::ranges::find(submitted_.rbegin(), submitted_.rend(), surface, &Submitted::surface);
  retire(submitted_.rend() - last_use);
  std::erase_if(resident_, [&](const auto& resident) { return resident.second == surface; });
}

int NvdecDecoder::on_display(CUVIDPARSERDISPINFO& shown) {
  if (tells_pictures_by_display(*track_) && session_) note_picture(shown.picture_index);
  return 1;
}

void NvdecDecoder::note_picture(int surface) {
  // Mapping a picture now could give it under the name of another.
  if (++parsed_pictures_ > 1) throw Doubt("a packet holds several pictures");
  submitted_.push_back({surface, parsed_packet_});
  if (parsed_packet_ < kLeadingPacket) resident_[parsed_packet_] = surface;
}

void NvdecDecoder::retire(size_t count) {
  // The engine works in order, so once a picture is mapped, those before it have their status.
  const auto check_first = [this](size_t checked) {
    for (; checked > 0; --checked, submitted_.pop_front()) {
      const auto [surface, packet] = submitted_.front();
      if (wait_for(surface) == NvdecSession::Status::Damaged && packet != kLeadingPacket) {
        throw Doubt("NVDEC reports damage");
      }
    }
  };
  size_t seen = 0;
  for (; count > 0; --count) {
    const auto [surface, packet] = submitted_[seen++];
    if (!run_->wants(packet)) continue;
    session_->map(surface, left_, top_, stream_.get(), [&](const Picture& picture) {
      check_first(std::exchange(seen, 0));
      run_->deliver(packet, format_, picture, stream_.get());
    });
  }
  check_first(seen);
}

NvdecSession::Status NvdecDecoder::wait_for(int surface) {
  const Deadline deadline = Clock::now() + time_limits::kNvdecPicture;
  for (;; std::this_thread::sleep_for(time_limits::kNvdecPoll)) {
    const NvdecSession::Status status = session_->status(surface);
    if (status != NvdecSession::Status::Decoding) return status;
    if (Clock::now() >= deadline) throw Error(Errc::Driver, "NVDEC does not finish a picture.");
  }
}

}  // namespace cudaipc::decode
