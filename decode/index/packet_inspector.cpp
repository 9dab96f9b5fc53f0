#include "index/packet_inspector.hpp"

#include <utility>

namespace cudaipc::decode {

PacketInspector::PacketInspector(const Track& track)
    : track_(track),
      parameter_sets_(track.codec_id() == AV_CODEC_ID_HEVC),
      extradata_(bytes_of(track.parameters->extradata, track.parameters->extradata_size)) {
  if (!track.has_nal_units()) return;
  parameter_sets_.take_extradata(extradata_);
  parser_.reset(av_parser_init(track.codec_id()));
  parser_context_.reset(allocated(avcodec_alloc_context3(nullptr)));
  parser_context_->codec_id = track.codec_id();
  if (parser_) parser_->flags |= PARSER_FLAG_COMPLETE_FRAMES;
}

bool PacketInspector::take_side_data(const AVPacket& packet) {
  bool is_new = false;
  for (const auto& [type, kept] : {std::pair{AV_PKT_DATA_NEW_EXTRADATA, &extradata_},
                                   std::pair{AV_PKT_DATA_PALETTE, &palette_}}) {
    const std::string_view bytes = side_data_of(packet, type);
    if (bytes.empty() || bytes == *kept) continue;
    *kept = bytes;
    is_new = has_new_sequence_ = parser_needs_headers_ = true;
    if (track_.has_nal_units()) parameter_sets_.take_extradata(extradata_);
  }
  return is_new;
}

void PacketInspector::inspect(std::string_view bytes, bool is_head, PacketEntry& entry,
                              ScannedPacket& scanned) {
  scanned.rank = count_++;
  const PictureFacts facts = track_.has_nal_units() ? inspect_nal_units(bytes, is_head, scanned)
                                                    : inspect_other(bytes, entry.is_key);
  entry.is_key = facts.is_key;
  entry.is_recovery_point = facts.is_key && !facts.is_intra;
  entry.is_damaged = facts.is_malformed;
  scanned.has_picture = facts.pictures > 0;
  scanned.is_bidirectional = facts.is_bidirectional;
  scanned.is_irregular = facts.is_irregular;
  scanned.drops_earlier = facts.drops_earlier;
}

PictureFacts PacketInspector::inspect_nal_units(std::string_view bytes, bool is_head,
                                                ScannedPacket& scanned) {
  constexpr size_t kLongestSliceHeader = 1024;
  has_new_sequence_ |= parameter_sets_.take_packet(bytes);
  const NalSyntax& syntax = parameter_sets_.syntax();
  PictureFacts facts = syntax.inspect(bytes, is_head);
  facts.is_irregular |= !parser_;
  if (!parser_ || facts.is_malformed) return facts;

  headers_ = std::exchange(parser_needs_headers_, false) ? parameter_sets_.annex_b() : "";
  syntax.append_annex_b(headers_, bytes, kLongestSliceHeader);
  const auto size = static_cast<int>(headers_.size());
  headers_.append(AV_INPUT_BUFFER_PADDING_SIZE, '\0');
  uint8_t* parsed = nullptr;
  int parsed_size = 0;
  if (size > 0) {
    av_parser_parse2(parser_.get(), parser_context_.get(), &parsed, &parsed_size,
                     reinterpret_cast<const uint8_t*>(headers_.data()), size, 0, 0, 0);
  }

  const bool follows_end = std::exchange(has_ended_sequence_, facts.ends_sequence);
  if (facts.pictures == 0) {
    has_ended_sequence_ |= follows_end;
    return facts;
  }
  facts.is_irregular |=
      !facts.resets_order && (follows_end || (facts.ends_sequence && facts.is_key));
  facts.is_key |= !syntax.is_hevc && parser_->key_frame == 1;

  const int structure = parser_->picture_structure;
  const bool is_field = !syntax.is_hevc && (structure == AV_PICTURE_STRUCTURE_TOP_FIELD ||
                                            structure == AV_PICTURE_STRUCTURE_BOTTOM_FIELD);
  has_seen_fields_ |= is_field;
  const int first_field = std::exchange(open_field_, 0);
  if (first_field != 0 && is_field && structure != first_field && facts.pictures == 1) {
    return {};  // The frame counts with its first field.
  }
  facts.is_irregular |= first_field != 0 || (!is_field && facts.pictures > 1);
  if (is_field && facts.pictures == 1) open_field_ = structure;
  if (facts.resets_order) ++epoch_;
  scanned.epoch = epoch_;
  scanned.rank = parser_->output_picture_number;
  return facts;
}

PictureFacts PacketInspector::inspect_other(std::string_view bytes, bool is_flagged_key) {
  switch (track_.codec_id()) {
    case AV_CODEC_ID_MPEG1VIDEO:
    case AV_CODEC_ID_MPEG2VIDEO: {
      PictureFacts facts = inspect_mpeg2(bytes);
      // Decoders drop the pictures around a change of size.
      facts.is_irregular = facts.size_code != 0 && size_code_ != 0 && facts.size_code != size_code_;
      if (facts.size_code != 0) size_code_ = facts.size_code;
      return facts;
    }
    case AV_CODEC_ID_MPEG4:
      return inspect_mpeg4(bytes);
    case AV_CODEC_ID_VP8:
      return inspect_vp8(bytes);
    case AV_CODEC_ID_VP9:
      return inspect_vp9(bytes);
    case AV_CODEC_ID_FFV1:
      return inspect_ffv1(bytes);
    case AV_CODEC_ID_GIF:
    case AV_CODEC_ID_APNG:
      // Their flags do not say whether a frame is drawn over the last.
      return {.pictures = 1, .is_intra = true, .is_key = count_ == 1, .is_irregular = true};
    default:
      return {.pictures = bytes.empty() ? 0U : 1U,
              .is_intra = true,
              .is_key = is_flagged_key || track_.is_intra_only(),
              .is_irregular = !track_.is_intra_only() && track_.codec_id() != AV_CODEC_ID_AV1};
  }
}

Sequence PacketInspector::take_sequence() {
  has_new_sequence_ = false;
  Sequence sequence;
  sequence.headers = track_.has_nal_units() ? parameter_sets_.annex_b() : extradata_;
  sequence.palette = palette_;
  sequence.syntax = parameter_sets_.syntax();
  return sequence;
}

}  // namespace cudaipc::decode
