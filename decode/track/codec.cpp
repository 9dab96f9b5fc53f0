#include "track/codec.hpp"

#include <algorithm>
#include <cstring>

#include "base/limits.hpp"

namespace cudaipc::decode {
namespace {

void set_extradata(AVCodecContext& context, std::string_view bytes) {
  av_freep(static_cast<void*>(&context.extradata));
  context.extradata_size = 0;
  if (bytes.empty()) return;
  context.extradata =
      static_cast<uint8_t*>(allocated(av_mallocz(bytes.size() + AV_INPUT_BUFFER_PADDING_SIZE)));
  context.extradata_size = static_cast<int>(bytes.size());
  std::ranges::copy(bytes, context.extradata);
}

void add_side_data(AVPacket& packet, AVPacketSideDataType type, std::string_view bytes) {
  if (bytes.empty() || !side_data_of(packet, type).empty()) return;
  std::ranges::copy(bytes, allocated(av_packet_new_side_data(&packet, type, bytes.size())));
}

// A decoder asks for a picture's memory once it has read the headers. Refusing ends its work.
int note_format_and_refuse(AVCodecContext* context, AVFrame* frame, int /*flags*/) {
  auto& found = *static_cast<std::optional<Codec::FirstPicture>*>(context->opaque);
  if (!found) {
    found = {PictureFormat::of(*frame), context->has_b_frames > 0};
    found->format.width = context->width;
    found->format.height = context->height;
  }
  return AVERROR_EXIT;
}

}  // namespace

Codec::Codec(const Track& track, uint32_t start, const Settings& settings)
    : track_(track), settings_(settings) {
  const AVCodec* codec = settings.codec != nullptr ? settings.codec : track.codec;
  context_.reset(allocated(avcodec_alloc_context3(codec)));
  if (!track.file.is_folder) {
    if (avcodec_parameters_to_context(context_.get(), track.parameters.get()) < 0) {
      throw std::bad_alloc();
    }
    // Parameter sets go in front of the first packet instead.
    set_extradata(*context_, track.has_nal_units() ? "" : track.sequence_at(start).headers);
  }
  // Without this, a crop on the left is rounded down.
  context_->flags |= AV_CODEC_FLAG_UNALIGNED;
  context_->max_pixels = limits::kVideoPixels;
  context_->thread_count = settings.threads;
  context_->thread_type = FF_THREAD_SLICE | (track.is_intra_only() ? 0 : FF_THREAD_FRAME);
  if (settings.stops_at_errors) context_->err_recognition |= AV_EF_EXPLODE;
  // An H.264 decoder that must guess this drops a frame when it has guessed too low.
  if (codec->id == AV_CODEC_ID_H264) {
    context_->has_b_frames = std::min(std::max(context_->has_b_frames, track.reorder_depth), 15);
  }
  // Its own threads would write to standard error.
  if (settings.threads > 1) context_->log_level_offset = AV_LOG_TRACE;
  const int result = avcodec_open2(context_.get(), codec, nullptr);
  if (result == AVERROR(ENOMEM)) throw std::bad_alloc();
  if (result >= 0) return;
  throw Error(Errc::BadFile, "FFmpeg's " + std::string(codec->name) + " decoder refuses " +
                                 track.description.name + " (" + error_text(result) +
                                 "). Check the file with ffprobe.");
}

std::optional<Codec::FirstPicture> Codec::describe(const Track& track, uint32_t number,
                                                   const AVPacket& packet) {
  Codec codec(track, number, {.codec = track.file.is_folder ? codec_for_picture(packet) : nullptr});
  std::optional<FirstPicture> found;
  if (track.has_nal_units() || std::strcmp(track.codec->name, "vp9") == 0) {
    codec.context_->opaque = &found;
    codec.context_->get_buffer2 = note_format_and_refuse;
  }
  codec.send(number, packet);
  codec.send_end();
  if (const FramePtr frame = make_frame(); !found && codec.receive(*frame) >= 0) {
    found = {PictureFormat::of(*frame)};
  }
  return found;
}

int Codec::send(uint32_t number, const AVPacket& packet) {
  const Sequence& sequence = track_.sequence_at(number);
  const bool was_first = std::exchange(is_first_, false);
  const bool needs_headers = was_first || number == sequence.first_packet;
  av_packet_unref(prepared_.get());
  if (track_.has_nal_units()) {
    annex_b_.assign(needs_headers ? std::string_view(sequence.headers) : "");
    sequence.syntax.append_annex_b(annex_b_, bytes_of(packet));
    if (av_new_packet(prepared_.get(), static_cast<int>(annex_b_.size())) < 0)
      throw std::bad_alloc();
    std::memcpy(prepared_->data, annex_b_.data(), annex_b_.size());
  } else {
    if (av_packet_ref(prepared_.get(), &packet) < 0) throw std::bad_alloc();
    if (needs_headers) add_side_data(*prepared_, AV_PKT_DATA_PALETTE, sequence.palette);
    if (needs_headers && !was_first) {
      add_side_data(*prepared_, AV_PKT_DATA_NEW_EXTRADATA, sequence.headers);
    }
  }
  // An empty packet would be taken for the end.
  if (prepared_->size == 0) return 0;
  prepared_->pts = number;
  prepared_->dts = AV_NOPTS_VALUE;
  prepared_->flags = track_.packets[number].is_key ? AV_PKT_FLAG_KEY : 0;
  return avcodec_send_packet(context_.get(), prepared_.get());
}

int Codec::send_end() {
  return avcodec_send_packet(context_.get(), nullptr);
}

int Codec::receive(AVFrame& frame) {
  const int result = avcodec_receive_frame(context_.get(), &frame);
  if (result == AVERROR(ENOMEM)) throw std::bad_alloc();
  return result;
}

void Codec::trust_start(bool is_trusted) {
  context_->flags2 &= ~AV_CODEC_FLAG2_SHOW_ALL;
  if (is_trusted) context_->flags2 |= AV_CODEC_FLAG2_SHOW_ALL;
}

void Codec::flush() {
  avcodec_flush_buffers(context_.get());
  is_first_ = true;
}

const AVCodec* codec_for_picture(const AVPacket& packet) {
  const std::string_view bytes = bytes_of(packet);
  if (bytes.starts_with("\x89PNG")) return avcodec_find_decoder(AV_CODEC_ID_PNG);
  return bytes.starts_with("\xff\xd8") ? avcodec_find_decoder(AV_CODEC_ID_MJPEG) : nullptr;
}

bool is_keyframe(const AVFrame& frame) {
#ifdef AV_FRAME_FLAG_KEY
  return (frame.flags & AV_FRAME_FLAG_KEY) != 0;
#else
  return frame.key_frame != 0;
#endif
}

bool is_flagged_as_damaged(const AVFrame& frame) {
  return frame.decode_error_flags != 0 || (frame.flags & AV_FRAME_FLAG_CORRUPT) != 0;
}

}  // namespace cudaipc::decode
