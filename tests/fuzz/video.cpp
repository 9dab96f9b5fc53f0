#include <algorithm>
#include <cstring>
#include <vector>

#include "base/bytes.hpp"
#include "bitstream/bit_reader.hpp"
#include "bitstream/nal_units.hpp"
#include "bitstream/natural_order.hpp"
#include "bitstream/truncation.hpp"
#include "index/frame_order.hpp"
#include "targets.hpp"

namespace cudaipc::fuzz {
namespace {

using namespace decode;

void nal_units(bool is_hevc, std::string_view extradata, std::string_view packet) {
  ParameterSets sets(is_hevc);
  sets.take_extradata(extradata);
  sets.take_packet(packet);
  const PictureFacts facts = sets.syntax().inspect(packet);
  require(!facts.is_disposable || facts.pictures > 0, "only a picture can be disposable");
  const bool is_blank = packet.find_first_not_of('\0') == std::string_view::npos;
  require(is_blank || !sets.syntax().inspect(packet, true).is_malformed,
          "a head may break off anywhere");
  std::string converted;
  sets.syntax().append_annex_b(converted, packet);
  require(converted.size() <= 3 * packet.size(), "a packet does not grow without bound");
  ParameterSets(is_hevc).take_extradata(sets.annex_b());
}

void frame_order(std::string_view bytes) {
  constexpr size_t kBytesEach = 4;
  std::vector<ScannedPacket> packets;
  for (; bytes.size() >= kBytesEach; bytes.remove_prefix(kBytesEach)) {
    const unsigned flags = byte_at(bytes, 0);
    // Shifts reach the ends of the range of times.
    const auto time = [&](size_t at) {
      return static_cast<int64_t>(uint64_t{byte_at(bytes, at)} << (flags >> 5) * 8);
    };
    packets.push_back({.pts = (flags & 1) != 0 ? kNoTime : time(1),
                       .dts = time(2),
                       .epoch = flags >> 4 & 1,
                       .rank = byte_at(bytes, 3),
                       .has_picture = (flags & 2) == 0,
                       .is_bidirectional = (flags & 4) != 0});
  }
  auto order = predict_order(packets, 0);
  if (!order) return;
  require(
      std::cmp_equal(order->size(), std::ranges::count_if(packets, &ScannedPacket::has_picture)),
      "each picture has one place");
  reorder_depth(*order);
  const std::vector<uint64_t> times = rising_times(packets, *order, 1e-3, 40);
  require(times.empty() || times[0] == 0, "times start at 0");
  require(std::ranges::adjacent_find(times, std::greater_equal{}) == times.end(), "times rise");
}

}  // namespace

void video(Input input) {
  const std::string_view bytes = as_text(input);
  is_truncated(
      [&](uint64_t offset, size_t count) {
        return std::string(bytes.substr(std::min<uint64_t>(offset, bytes.size()), count));
      },
      bytes.size());
  for (const auto inspect :
       {inspect_mpeg2, inspect_mpeg4, inspect_vp8, inspect_vp9, inspect_ffv1}) {
    require(inspect(bytes).pictures <= 1, "a packet shows one picture at most");
  }
  frame_order(bytes);
  if (bytes.empty()) return;

  // The first byte says where the rest is split.
  const std::string_view first = bytes.substr(1, byte_at(bytes, 0));
  const std::string_view second = bytes.substr(1 + first.size());
  for (const bool is_hevc : {false, true}) nal_units(is_hevc, first, second);
  require((is_naturally_before(first, second) != is_naturally_before(second, first)) ==
              (first != second),
          "of two names, exactly one comes first");
}

}  // namespace cudaipc::fuzz
