#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "bitstream/nal_units.hpp"
#include "codec/picture_format.hpp"
#include "io/input_file.hpp"
#include "video/decoding.hpp"

namespace cudaipc::decode {

// Packets are numbered in the order of the file. A picture is known by its packet's number all the
// way through a decoder, so no timestamp can make it pass for another.
inline constexpr uint32_t kNoPacket = UINT32_MAX;

struct PacketEntry {
  int64_t position = -1;  // At or just before its bytes, or -1 if the container does not say.
  int64_t seek_time = 0;  // In the stream's time base.
  uint64_t hash = 0;      // Of its bytes, or 0 if they are known to lie at `position`.
  uint32_t size = 0;
  uint32_t start = 0;  // The packet from which its picture is decoded.
  int32_t order = -1;  // Its picture's place in the order of display, or -1 if it gives none.
  bool is_key = false;
  bool is_recovery_point = false;  // A key whose picture becomes whole only over the next ones.
  bool is_damaged = false;
};

// What a decoder must be told before the packets from `first_packet` on.
struct Sequence {
  uint32_t first_packet = 0;
  std::string headers;  // Parameter sets with start codes, or for other codecs the extradata.
  std::string palette;
  NalSyntax syntax;
  PictureFormat format;  // Of its first picture, if that could be learnt.
};

// The index of a video track or of a folder of pictures. open_track() fills it in, and from then on
// only the members that are marked as mutable change.
struct Track final : VideoTrack {
  [[nodiscard]] const TrackInfo& info() const override { return description; }
  [[nodiscard]] bool is_current(FolderCheck check) const override;
  [[nodiscard]] bool is_unreadable() const override;
  [[nodiscard]] size_t bytes() const override;
  [[nodiscard]] uint64_t end_of_gop(uint64_t index) const override;

  [[nodiscard]] AVCodecID codec_id() const { return parameters->codec_id; }
  [[nodiscard]] bool has_nal_units() const {
    return codec_id() == AV_CODEC_ID_H264 || codec_id() == AV_CODEC_ID_HEVC;
  }
  [[nodiscard]] bool is_intra_only() const;
  [[nodiscard]] const Sequence& sequence_at(uint32_t packet) const;
  // That of frame 0.
  [[nodiscard]] const PictureFormat& first_format() const { return sequence_at(frames[0]).format; }
  // Whether that packet's picture is shown before the keyframe `start`, though it follows it. It
  // may then refer to pictures before `start`, and nothing after `start` refers to it.
  [[nodiscard]] bool leads(uint32_t packet, uint32_t start) const;
  // Whether no other picture refers to that of the packet, given its bytes.
  [[nodiscard]] bool is_disposable(uint32_t packet, std::string_view bytes) const;

  // The name of the pixel format that the options ask for, or empty for the decoder's own.
  [[nodiscard]] std::string_view wanted_pixel_format(const PictureFormat& picture) const;
  // The same object for the same arguments, unless a great many others came between.
  [[nodiscard]] FormatRef format_for(const PictureFormat& picture, std::string_view pixels) const;

  // Notes a request for those frames, and tells whether reading has been advancing to them.
  bool note_request(uint64_t first, uint64_t last) const;

  FileRef file;
  std::vector<FileRef> pictures;  // Of a folder: one for each packet.
  TrackOptions options;
  TrackInfo description;
  int stream_id = 0;  // The container's own number for the track.
  ParametersPtr parameters;
  const AVCodec* codec = nullptr;
  bool needs_side_data = false;  // Its alpha channel lies beside each packet.
  AVRational pixel_shape{0, 1};  // The container's, which overrides the stream's.

  std::vector<PacketEntry> packets;
  std::vector<uint32_t> frames;  // Each frame's packet, or kNoPacket if it cannot be had.
  std::vector<Sequence> sequences;
  int reorder_depth = 0;
  // What the packets before this one give was learnt from libavcodec, so only that decodes them.
  uint32_t first_regular_packet = 0;
  // Set once a read has found another file, which is how a change within a folder is learnt.
  mutable std::atomic<bool> has_changed{false};
  mutable std::atomic<bool> has_logged_decoder{false};

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::pair<PictureFormat, std::string>, FormatRef> formats_;
  mutable uint64_t last_frame_asked_ = 0;
  mutable unsigned advancing_requests_ = 0;
};

// What identifies a packet when it is read again. Never 0.
uint64_t hash_of(std::string_view bytes, std::string_view side_data = {});

}  // namespace cudaipc::decode
