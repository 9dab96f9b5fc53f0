#pragma once

#include <optional>
#include <vector>

#include "index/frame_order.hpp"
#include "io/demuxer.hpp"
#include "track/track.hpp"

// The two ways to list a track's packets. Both fill in the track's packets and sequences.
namespace cudaipc::decode {

struct Scan {
  std::vector<ScannedPacket> packets;
  int64_t last_duration = 0;
  bool ends_in_mid_packet = false;
  bool has_odd_start = false;  // The first packet alone gives no picture.
};

// Whether MP4 promises that of the track's codec, which scan_tables() needs.
bool has_one_picture_per_sample(const Track& track);

// Takes an MP4 file's tables at their word, and reads only enough to check them: the first packets,
// and the headers of the keyframes. Nothing if they cannot be trusted.
std::optional<Scan> scan_tables(Demuxer& demuxer, Track& track);

// Reads every packet.
Scan scan_packets(Demuxer& demuxer, Track& track);

}  // namespace cudaipc::decode
