#include "index/frame_order.hpp"

#include "bitstream/natural_order.hpp"
#include "support.hpp"

using namespace cudaipc::decode;

namespace {

using Order = std::vector<uint32_t>;
using Times = std::vector<uint64_t>;

std::vector<ScannedPacket> ranked(std::initializer_list<int64_t> ranks) {
  std::vector<ScannedPacket> packets;
  for (const int64_t rank : ranks)
    packets.push_back({.pts = rank, .rank = rank, .has_picture = true});
  return packets;
}

// A tick is a nanosecond, and a frame lasts 10.
Times times_of(const std::vector<ScannedPacket>& packets, const Order& frames) {
  return rising_times(packets, frames, 1e-9, 10);
}

}  // namespace

TEST_CASE("pictures are shown by rank within their epoch") {
  auto packets = ranked({0, 6, 2, 4, 0, 4, 2});
  for (size_t at = 4; at < packets.size(); ++at) packets[at].epoch = 1;
  CHECK(predict_order(packets, 0) == Order{0, 2, 3, 1, 4, 6, 5});
  CHECK(predict_order(packets, 4) == Order{4, 6, 5});
  CHECK(reorder_depth(Order{0, 2, 3, 1}) == 1);
  CHECK(reorder_depth(Order{0, 3, 2, 4, 1}) == 2);
}

TEST_CASE("MPEG's B pictures are shown before the picture that was decoded ahead of them") {
  auto packets = ranked({0, 1, 2, 3, 4, 5});
  for (const size_t at : {2, 3, 5}) packets[at].is_bidirectional = true;
  CHECK(predict_order(packets, 0) == Order{0, 2, 3, 1, 5, 4});
}

TEST_CASE("no order is predicted from ranks that repeat or start again") {
  CHECK_FALSE(predict_order(ranked({0, 2, 4, 2}), 0));
  std::vector<ScannedPacket> restarted(200);
  for (int64_t at = 0; at < 200; ++at) {
    restarted[at] = {.rank = at < 100 ? 1000 + at : at, .has_picture = true};
  }
  CHECK_FALSE(predict_order(restarted, 0));
}

TEST_CASE("times keep their gaps, and go on where they repeat or start again") {
  CHECK(times_of(ranked({500, 510, 540}), {0, 1, 2}) == Times{0, 10, 40});
  CHECK(times_of(ranked({500, 520, 100, 130}), {0, 1, 2, 3}) == Times{0, 20, 30, 60});
  CHECK(times_of(ranked({7, 7, kNoTime, 40}), {0, 1, 2, 3}) == Times{0, 10, 20, 43});
  INFO("times in the order of decoding go to the frames in the order of display");
  CHECK(times_of(ranked({0, 20, 40, 60}), {0, 2, 3, 1}) == Times{0, 20, 40, 60});
}

TEST_CASE("names are ordered by the value of their numbers") {
  const std::vector<std::string_view> names{"00.png",       "1.png",        "002.png",
                                            "9.png",        "010.png",      "frame_9.png",
                                            "frame_10.png", "frame_10b.png"};
  for (size_t one = 0; one < names.size(); ++one) {
    for (size_t other = 0; other < names.size(); ++other) {
      CHECK(is_naturally_before(names[one], names[other]) == (one < other));
    }
  }
}
