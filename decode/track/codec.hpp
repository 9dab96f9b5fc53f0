#pragma once

#include <optional>
#include <string>

#include "track/track.hpp"

namespace cudaipc::decode {

// A libavcodec decoder for a track's packets. Each frame's pts is its packet's number. Its user
// owns it, and uses it on one thread at a time.
class Codec {
 public:
  struct Settings {
    int threads = 1;
    bool stops_at_errors = false;  // It reports what it would otherwise conceal.
    // In place of the track's, for a picture in a folder.
    const AVCodec* codec = nullptr;
  };

  struct FirstPicture {
    PictureFormat format;
    bool may_reorder = false;
  };

  // For packets from `start` on. `track` must outlive it. Throws Errc::BadFile.
  Codec(const Track& track, uint32_t start, const Settings& settings);

  // What that one packet decodes to, if anything. Where it can, it decodes only the headers.
  static std::optional<FirstPicture> describe(const Track& track, uint32_t number,
                                              const AVPacket& packet);

  [[nodiscard]] const Settings& settings() const { return settings_; }

  // These three return FFmpeg's status.
  int send(uint32_t number, const AVPacket& packet);
  int send_end();
  int receive(AVFrame& frame);
  // Forgets all pictures, so that it can start again at a keyframe.
  void flush();
  // Says that the first packet is a whole picture. Otherwise, if that is no IDR picture, the H.264
  // decoder of FFmpeg 5.1 drops what it still holds at the end.
  void trust_start(bool is_trusted);

 private:
  const Track& track_;
  Settings settings_;
  CodecContextPtr context_;
  PacketPtr prepared_ = make_packet();
  std::string annex_b_;
  bool is_first_ = true;
};

// The decoder for a JPEG or PNG picture, by its first bytes. Null for anything else.
const AVCodec* codec_for_picture(const AVPacket& packet);

bool is_keyframe(const AVFrame& frame);
bool is_flagged_as_damaged(const AVFrame& frame);

}  // namespace cudaipc::decode
