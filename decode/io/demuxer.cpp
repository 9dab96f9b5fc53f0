#include "io/demuxer.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/process.hpp"

namespace cudaipc::decode {
namespace {

constexpr int kBufferBytes = 64 << 10;

// They would fail anyway, but with a less helpful message.
constexpr std::array<std::string_view, 6> kPlaylists{"hls", "dash", "concat",
                                                     "imf", "sdp",  "vobsub"};

}  // namespace

void Demuxer::FreeIo::operator()(AVIOContext* io) const {
  av_freep(static_cast<void*>(&io->buffer));
  avio_context_free(&io);
}

Demuxer::Demuxer(InputFile& input, const std::atomic<bool>* cancelled)
    : input_(input), cancelled_(cancelled) {
  const std::string& name = input.file().name;
  std::unique_ptr<void, decltype(&av_free)> buffer(allocated(av_malloc(kBufferBytes)), av_free);
  io_.reset(allocated(avio_alloc_context(static_cast<uint8_t*>(buffer.get()), kBufferBytes, 0, this,
                                         on_read, nullptr, on_seek)));
  std::ignore = buffer.release();

  const AVInputFormat* format = nullptr;
  const int probed = av_probe_input_buffer2(io_.get(), &format, "", nullptr, 0, 0);
  rethrow();
  if (probed < 0) {
    throw Error(Errc::BadFile, name +
                                   " holds no video, or is a playlist, which is never "
                                   "followed. Give the path of the video itself.");
  }
  if (std::ranges::count(kPlaylists, format->name) > 0) {
    throw Error(Errc::BadFile, name +
                                   " is a playlist, which is never followed. Give the path of "
                                   "the video itself.");
  }

  context_.reset(allocated(avformat_alloc_context()));
  context_->pb = io_.get();
  context_->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
    return AVERROR(EPERM);
  };
  // Nested demuxers inherit this list, but not the function above.
  context_->protocol_whitelist = allocated(av_strdup("none"));
  AVFormatContext* context = context_.release();
  const int opened = avformat_open_input(&context, "", format, nullptr);
  context_.reset(context);
  rethrow();
  if (opened >= 0) return;
  throw Error(Errc::BadFile, name +
                                 " is damaged or was never finished: its header cannot be read (" +
                                 error_text(opened) + "). Copy or record it again.");
}

void Demuxer::find_streams() {
  if (is("mov") || is("matroska")) return;
  avformat_find_stream_info(context_.get(), nullptr);
  rethrow();
}

bool Demuxer::is(std::string_view container) const {
  const std::string_view names = context_->iformat->name;
  return names.substr(0, names.find(',')) == container;
}

void Demuxer::select(int stream) {
  selected_ = stream;
  for (AVStream* other : streams()) {
    other->discard = other->index == stream ? AVDISCARD_DEFAULT : AVDISCARD_ALL;
  }
}

bool Demuxer::read(AVPacket& packet) {
  for (;;) {
    av_packet_unref(&packet);
    const int result = av_read_frame(context_.get(), &packet);
    rethrow();
    if (result == AVERROR(ENOMEM)) throw std::bad_alloc();
    if (result < 0 && (result != AVERROR(EAGAIN) || avio_feof(io_.get()) != 0)) return false;
    if (result >= 0 && (selected_ < 0 || packet.stream_index == selected_)) return true;
  }
}

bool Demuxer::read_without_bytes(AVPacket& packet) {
  // Only packets have presentation times, so the sample table alone is not enough.
  context_->flags |= AVFMT_FLAG_NOPARSE | AVFMT_FLAG_NOFILLIN;
  const AVIndexEntry* sample = avformat_index_get_entry(streams()[selected_], samples_read_++);
  io_->direct = sample != nullptr ? 1 : 0;
  skipped_begin_ = sample != nullptr ? sample->pos : 0;
  skipped_end_ = sample != nullptr ? sample->pos + sample->size : 0;
  return read(packet);
}

bool Demuxer::seek_to_byte(int64_t position) {
  const int result = av_seek_frame(context_.get(), -1, position, AVSEEK_FLAG_BYTE);
  rethrow();
  return result >= 0;
}

bool Demuxer::seek_to_time(int stream, int64_t time) {
  const int result = av_seek_frame(context_.get(), stream, time, AVSEEK_FLAG_BACKWARD);
  rethrow();
  return result >= 0;
}

int Demuxer::on_read(void* self, uint8_t* to, int size) {
  auto& demuxer = *static_cast<Demuxer*>(self);
  try {
    if ((demuxer.cancelled_ != nullptr && *demuxer.cancelled_) || process_is_exiting()) {
      throw Error(Errc::Closed, demuxer.input_.file().name + " was closed while it was read.");
    }
    const int64_t at = demuxer.position_;
    const bool is_skipped = at >= demuxer.skipped_begin_ && size <= demuxer.skipped_end_ - at &&
                            std::cmp_less_equal(demuxer.skipped_end_, demuxer.input_.file().size);
    if (!is_skipped) size = static_cast<int>(demuxer.input_.read(at, std::span(to, size)));
    demuxer.position_ += size;
    return size > 0 ? size : AVERROR_EOF;
  } catch (...) {
    demuxer.failure_ = std::current_exception();
    return AVERROR_EXIT;
  }
}

int64_t Demuxer::on_seek(void* self, int64_t offset, int whence) {
  auto& demuxer = *static_cast<Demuxer*>(self);
  if ((whence & AVSEEK_SIZE) != 0) return static_cast<int64_t>(demuxer.input_.file().size);
  // libavformat turns every other seek into one from the start.
  if ((whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  return demuxer.position_ = offset;
}

void Demuxer::rethrow() {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace cudaipc::decode
