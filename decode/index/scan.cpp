#include "index/scan.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "index/packet_inspector.hpp"
#include "track/codec.hpp"
#include "track/packet_reader.hpp"

namespace cudaipc::decode {
namespace {

static_assert(kNoTime == AV_NOPTS_VALUE);

void add_packet(const AVPacket& packet, Track& track, Scan& scan) {
  if (track.packets.size() == limits::kVideoFrames) {
    throw Error(Errc::BadFile, track.description.name + " is past the limit of " +
                                   std::to_string(limits::kVideoFrames) + " frames. Split it.");
  }
  track.packets.push_back({.position = packet.pos,
                           .seek_time = packet.dts != AV_NOPTS_VALUE ? packet.dts : packet.pts,
                           .size = static_cast<uint32_t>(packet.size),
                           .is_key = (packet.flags & AV_PKT_FLAG_KEY) != 0});
  scan.packets.push_back({.pts = packet.pts,
                          .dts = packet.dts,
                          .is_discarded = (packet.flags & AV_PKT_FLAG_DISCARD) != 0});
  scan.last_duration = packet.duration;
  scan.ends_in_mid_packet = (packet.flags & AV_PKT_FLAG_CORRUPT) != 0;
}

// Whether an edit list hides only the beginning and the end.
bool is_one_edit(const Scan& scan, std::span<const uint32_t> order) {
  const auto is_shown = [&](uint32_t number) { return !scan.packets[number].is_discarded; };
  const auto after_shown =
      std::find_if_not(std::ranges::find_if(order, is_shown), order.end(), is_shown);
  return std::none_of(after_shown, order.end(), is_shown);
}

// Whether the headers of an H.264 or HEVC track agree with its tables.
bool headers_agree(const Scan& scan, Track& track, PacketInspector& inspector) {
  constexpr size_t kFirstPackets = 32;
  constexpr size_t kHeadBytes = 8192;
  InputFile input(track.file);
  std::vector<ScannedPacket> first;
  for (size_t number = 0; number < track.packets.size(); ++number) {
    PacketEntry& stated = track.packets[number];
    if (number >= kFirstPackets && !stated.is_key && number + 1 < track.packets.size()) continue;
    PacketEntry entry = stated;
    ScannedPacket scanned;
    inspector.inspect(input.read(stated.position, std::min<size_t>(stated.size, kHeadBytes)),
                      stated.size > kHeadBytes, entry, scanned);
    // The tables still know that a lost packet had a frame, so later frames keep their indices.
    if (entry.is_damaged && number > 0 && number + 1 < track.packets.size()) {
      stated.is_damaged = true;
      continue;
    }
    if (!scanned.has_picture || scanned.is_irregular || entry.is_recovery_point ||
        (stated.is_key && !entry.is_key) || (number > 0 && scanned.drops_earlier)) {
      return false;
    }
    if (number < kFirstPackets && number == first.size()) first.push_back(scanned);
    if (!inspector.has_new_sequence()) continue;
    if (number > 0) return false;
    track.sequences.push_back(inspector.take_sequence());
  }
  return !inspector.has_seen_fields() &&
         predict_order(first, 0) == predict_order(std::span(scan.packets).first(first.size()), 0);
}

}  // namespace

bool has_one_picture_per_sample(const Track& track) {
  return track.has_nal_units() || track.codec_id() == AV_CODEC_ID_VP9 ||
         track.codec_id() == AV_CODEC_ID_AV1;
}

std::optional<Scan> scan_tables(Demuxer& demuxer, Track& track) {
  Scan scan;
  const PacketPtr packet = make_packet();
  while (demuxer.read_without_bytes(*packet)) {
    if (packet->pts == AV_NOPTS_VALUE || packet->pos < 0 || packet->size == 0 ||
        !side_data_of(*packet, AV_PKT_DATA_NEW_EXTRADATA).empty()) {
      return std::nullopt;
    }
    add_packet(*packet, track, scan);
    scan.packets.back().has_picture = true;
    scan.packets.back().rank = packet->pts;
  }
  const auto order = predict_order(scan.packets, 0);
  if (!order || order->empty() || order->front() != 0 || !track.packets[0].is_key ||
      scan.ends_in_mid_packet || !is_one_edit(scan, *order)) {
    return std::nullopt;
  }

  PacketInspector inspector(track);
  if (track.has_nal_units()) {
    if (!headers_agree(scan, track, inspector)) return std::nullopt;
  } else {
    track.sequences.push_back(inspector.take_sequence());
  }
  const auto picture = Codec::describe(track, 0, PacketReader(track).read(0));
  // A bare stream that was copied into MP4 has times in the order of decoding.
  if (!picture || (picture->may_reorder && order->size() > 2 && std::ranges::is_sorted(*order))) {
    return std::nullopt;
  }
  track.sequences[0].format = picture->format;
  return scan;
}

Scan scan_packets(Demuxer& demuxer, Track& track) {
  Scan scan;
  PacketInspector inspector(track);
  std::optional<uint64_t> described_changes;
  size_t header_bytes = 0;
  const PacketPtr packet = make_packet();
  while (demuxer.read(*packet)) {
    const auto number = static_cast<uint32_t>(track.packets.size());
    add_packet(*packet, track, scan);
    PacketEntry& entry = track.packets.back();
    entry.hash = hash_of(
        bytes_of(*packet),
        track.needs_side_data ? side_data_of(*packet, AV_PKT_DATA_MATROSKA_BLOCKADDITIONAL) : "");
    const bool has_side_data = inspector.take_side_data(*packet);
    inspector.inspect(bytes_of(*packet), false, entry, scan.packets.back());
    if (number > 0 && !entry.is_key && !has_side_data) continue;

    // A new format is learnt at a keyframe, which therefore starts a sequence.
    const bool needs_format = entry.is_key && described_changes != inspector.sequence_changes();
    if (!needs_format && !inspector.has_new_sequence()) continue;
    Sequence sequence = inspector.take_sequence();
    header_bytes += sequence.headers.size();
    if (header_bytes > limits::kVideoHeaderBytes) {
      throw Error(Errc::BadFile, track.description.name + " has more than " +
                                     byte_count_text(limits::kVideoHeaderBytes) +
                                     " of parameter sets. Encode it again.");
    }
    sequence.first_packet = number;
    if (number > 0 && !needs_format) sequence.format = track.sequences.back().format;
    track.sequences.push_back(std::move(sequence));
    if (!needs_format) continue;
    described_changes = inspector.sequence_changes();
    const auto picture = Codec::describe(track, number, *packet);
    if (picture) track.sequences.back().format = picture->format;
    scan.has_odd_start |= !picture && number == 0;
  }
  return scan;
}

}  // namespace cudaipc::decode
