#pragma once

#include <memory>
#include <string>

#include "index/frame_order.hpp"
#include "track/track.hpp"

namespace cudaipc::decode {

// Reads the headers of a track's packets in the order of the file, to learn what each will give.
// One scan owns it.
class PacketInspector {
 public:
  // `track` needs only its codec parameters, and must outlive it.
  explicit PacketInspector(const Track& track);

  // Fills in both records. `entry.is_key` starts as the container's flag. With `is_head`, the
  // packet may break off after its first slice header.
  void inspect(std::string_view bytes, bool is_head, PacketEntry& entry, ScannedPacket& scanned);
  // Returns whether the packet brings new extradata or a new palette.
  bool take_side_data(const AVPacket& packet);

  // What a decoder needs before it starts at the last packet, and whether that has changed since it
  // was last taken.
  Sequence take_sequence();
  [[nodiscard]] bool has_new_sequence() const { return has_new_sequence_; }
  [[nodiscard]] uint64_t sequence_changes() const { return parameter_sets_.sequence_changes(); }
  [[nodiscard]] bool has_seen_fields() const { return has_seen_fields_; }

 private:
  struct CloseParser {
    void operator()(AVCodecParserContext* parser) const { av_parser_close(parser); }
  };

  PictureFacts inspect_nal_units(std::string_view bytes, bool is_head, ScannedPacket& scanned);
  PictureFacts inspect_other(std::string_view bytes, bool is_flagged_key);

  const Track& track_;
  ParameterSets parameter_sets_;
  std::string extradata_;
  std::string palette_;
  bool has_new_sequence_ = true;
  bool parser_needs_headers_ = true;
  // libavcodec's parser works out the picture order counts of H.264 and HEVC.
  std::unique_ptr<AVCodecParserContext, CloseParser> parser_;
  CodecContextPtr parser_context_;
  std::string headers_;
  uint32_t epoch_ = 0;
  int64_t count_ = 0;
  uint32_t size_code_ = 0;
  int open_field_ = 0;  // The structure of a first field whose second has not come.
  bool has_seen_fields_ = false;
  bool has_ended_sequence_ = false;
};

}  // namespace cudaipc::decode
