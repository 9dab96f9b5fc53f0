#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <span>

#include "io/ffmpeg.hpp"
#include "io/input_file.hpp"

namespace cudaipc::decode {

// libavformat on one file. It never learns the file's name, and can open nothing else. Its reader
// owns it, and uses it on one thread at a time. Every method throws what reading the file throws.
class Demuxer {
 public:
  // Reads the header. Throws Errc::BadFile, and Errc::Closed soon after `cancelled` is set.
  explicit Demuxer(InputFile& input, const std::atomic<bool>* cancelled = nullptr);
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;

  // Reads ahead, where the header does not describe the streams.
  void find_streams();

  [[nodiscard]] AVFormatContext& context() const { return *context_; }
  [[nodiscard]] std::span<AVStream*> streams() const {
    return {context_->streams, context_->nb_streams};
  }
  [[nodiscard]] bool is(std::string_view container) const;

  // From now on only the packets of that stream are given.
  void select(int stream);
  // False at the end, or where the rest cannot be made sense of.
  bool read(AVPacket& packet);
  // The same for an MP4 file, but the packet's bytes are neither read nor defined. Only this may be
  // used from the first call on.
  bool read_without_bytes(AVPacket& packet);

  bool seek_to_byte(int64_t position);
  // To a keyframe at or before that time of the stream.
  bool seek_to_time(int stream, int64_t time);

 private:
  struct FreeIo {
    void operator()(AVIOContext* io) const;
  };

  static int on_read(void* self, uint8_t* to, int size);
  static int64_t on_seek(void* self, int64_t offset, int whence);
  void rethrow();

  InputFile& input_;
  const std::atomic<bool>* cancelled_;
  int64_t position_ = 0;
  int64_t skipped_begin_ = 0;  // Reads within this range of the file are left out.
  int64_t skipped_end_ = 0;
  int samples_read_ = 0;
  int selected_ = -1;
  std::exception_ptr failure_;
  std::unique_ptr<AVIOContext, FreeIo> io_;
  std::unique_ptr<AVFormatContext, FreeByAddress<avformat_close_input>> context_;
};

}  // namespace cudaipc::decode
