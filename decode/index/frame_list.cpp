#include "index/frame_list.hpp"

#include <algorithm>
#include <ranges>

#include "base/cpus.hpp"
#include "base/log.hpp"
#include "base/process.hpp"
#include "track/codec.hpp"
#include "track/packet_reader.hpp"

namespace cudaipc::decode {
namespace {

// Decodes the packets from `first` up to `end`, and gives those whose pictures came out, in that
// order. It marks the damaged ones, and takes the mark from a keyframe that is none.
std::vector<uint32_t> decode_stretch(Track& track, uint32_t first, uint32_t end,
                                     const std::atomic<bool>& cancelled) {
  constexpr uint32_t kPacketsPerThread = 32;
  constexpr uint32_t kMostThreads = 16;
  CUDAIPC_LOG(Decode, Info,
              track.description.name + ": Only decoding can tell what packets " +
                  std::to_string(first) + " to " + std::to_string(end - 1) + " give.");
  const uint32_t threads =
      std::min({1 + (end - first) / kPacketsPerThread, usable_cpus(), kMostThreads});
  Codec codec(track, first, {.threads = static_cast<int>(threads)});
  PacketReader reader(track);
  const FramePtr frame = make_frame();
  std::vector<uint32_t> order;
  // A decoder that keeps failing at the end must not keep us here.
  for (uint32_t next = first; next <= end + 2 * kMostThreads;) {
    if (cancelled || process_is_exiting()) {
      throw Error(Errc::Closed, track.description.name + " was closed while it was read.");
    }
    const int result = codec.receive(*frame);
    if (result == AVERROR_EOF) break;
    if (result < 0) {
      if (next < end && codec.send(next, reader.read(next)) == AVERROR(EAGAIN)) continue;
      if (next++ >= end) codec.send_end();
      continue;
    }
    // A frame that is given at the end, in place of skipped ones, may have no packet.
    const bool has_packet = frame->pts >= first && frame->pts < end;
    const auto number = has_packet ? static_cast<uint32_t>(frame->pts) : end - 1;
    order.push_back(number);
    PacketEntry& entry = track.packets[number];
    entry.is_damaged |= is_flagged_as_damaged(*frame);
    if (!track.has_nal_units() && !is_keyframe(*frame) && !track.is_intra_only())
      entry.is_key = false;
    PictureFormat& format =
        track.sequences[&track.sequence_at(number) - track.sequences.data()].format;
    if (format.pixel_format == AV_PIX_FMT_NONE) format = PictureFormat::of(*frame);
  }
  return order;
}

// The keyframe in `range` that follows `skipped` others, or else `otherwise`.
template <typename Numbers>
uint32_t find_keyframe(const Track& track, Numbers range, int skipped, uint32_t otherwise) {
  for (const uint32_t number : range) {
    if (track.packets[number].is_key && skipped-- == 0) return number;
  }
  return otherwise;
}

std::vector<uint32_t> find_order(Track& track, const Scan& scan,
                                 const std::atomic<bool>& cancelled) {
  const auto count = static_cast<uint32_t>(track.packets.size());
  auto predicted = predict_order(scan.packets, 0);
  const PacketEntry& first = track.packets[0];
  if (predicted && !predicted->empty() && predicted->front() == 0 && first.is_key &&
      !first.is_recovery_point && !scan.has_odd_start) {
    return std::move(*predicted);
  }
  // From the second keyframe on, no picture depends on what the file has lost before its start.
  uint32_t regular = find_keyframe(track, std::views::iota(0U, count), 1, count);
  predicted = predict_order(scan.packets, regular);
  if (!predicted || (scan.has_odd_start && !track.has_nal_units())) {
    regular = count;
    predicted.emplace();
  }
  track.first_regular_packet = regular;
  track.reorder_depth = reorder_depth(*predicted);
  std::vector<uint32_t> order = decode_stretch(track, 0, regular, cancelled);
  order.insert(order.end(), predicted->begin(), predicted->end());

  // Pictures before the first keyframe lack their references. The H.264 decoder holds them back
  // until they are whole, the HEVC decoder drops them from FFmpeg 7.1 on, and others make them
  // grey.
  const uint32_t first_key = find_keyframe(track, std::views::iota(0U, count), 0, 0);
  if (track.codec_id() == AV_CODEC_ID_HEVC) {
    std::erase_if(order, [&](uint32_t number) { return number < first_key; });
  }
  for (uint32_t number = 0; number < first_key && !track.has_nal_units(); ++number) {
    track.packets[number].is_damaged = true;
  }
  return order;
}

// Leaves out the pictures that a decoder does not give from a file that breaks off.
void check_end(Track& track, const Scan& scan, std::vector<uint32_t>& order,
               const std::atomic<bool>& cancelled) {
  const auto count = static_cast<uint32_t>(track.packets.size());
  if (track.first_regular_packet < count) {
    const uint32_t first =
        find_keyframe(track, std::views::iota(0U, count) | std::views::reverse, 1, 0);
    if (std::ranges::count(decode_stretch(track, first, count, cancelled), count - 1) == 0) {
      std::erase(order, count - 1);
    }
  }
  // The decoders of HEVC and of single pictures take a part of a packet for the whole.
  const bool may_be_partial = scan.ends_in_mid_packet || track.description.container == "mpegts";
  if (may_be_partial && (track.codec_id() == AV_CODEC_ID_HEVC || track.is_intra_only())) {
    track.packets.back().is_damaged = true;
  }
}

void find_starts(Track& track) {
  std::vector<uint32_t> keys;
  for (uint32_t number = 0; number < track.packets.size(); ++number) {
    PacketEntry& entry = track.packets[number];
    if (entry.is_key && (entry.order >= 0 || entry.is_recovery_point)) keys.push_back(number);
    size_t usable = keys.size();
    // A leading picture refers to the GOP before its keyframe.
    if (usable > 0 && entry.order < track.packets[keys[usable - 1]].order) --usable;
    // Pictures are whole only some time after a recovery point, and at the latest by the next.
    if (usable > 1 && track.packets[keys[usable - 1]].is_recovery_point) --usable;
    entry.start = usable > 0 ? keys[usable - 1] : 0;
  }
}

}  // namespace

std::vector<uint32_t> list_frames(Track& track, const Scan& scan, bool is_cut_off,
                                  const std::atomic<bool>& cancelled) {
  if (track.packets.empty()) return {};
  std::vector<uint32_t> order = find_order(track, scan, cancelled);
  track.reorder_depth = reorder_depth(order);
  if (is_cut_off) check_end(track, scan, order, cancelled);

  std::vector<uint32_t> shown;
  for (size_t place = 0; place < order.size(); ++place) {
    PacketEntry& entry = track.packets[order[place]];
    // A second picture from one packet could not be told from the first.
    const bool is_first = entry.order < 0;
    if (is_first) entry.order = static_cast<int32_t>(place);
    if (scan.packets[order[place]].is_discarded) continue;
    shown.push_back(order[place]);
    track.frames.push_back(is_first ? order[place] : kNoPacket);
  }
  find_starts(track);
  return shown;
}

}  // namespace cudaipc::decode
