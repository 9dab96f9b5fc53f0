#include "format/video_format.hpp"

#include <algorithm>

#include <map>
#include "base/limits.hpp"

#include "support.hpp"

namespace cudaipc::test {
namespace {

void check_layout(const VideoFormat& format, const Layout& layout) {
  REQUIRE(format.fits(layout));
  uint64_t end = 0;
  for (unsigned plane = 0; plane < format.pixels().plane_count; ++plane) {
    REQUIRE(layout.offset.at(plane) >= end);
    end = layout.offset.at(plane) + format.extent(layout, plane);
  }
  Layout cut = layout;
  cut.size = end;
  REQUIRE(format.fits(cut));
  --cut.size;
  REQUIRE_FALSE(format.fits(cut));
}

}  // namespace

TEST_CASE("in every format and size, planes do not overlap and a byte too few does not fit") {
  Dice dice(1);
  for (const PixelFormat& pixels : pixel_formats()) {
    for (uint32_t turn = 0; turn < 40; ++turn) {
      const uint64_t most = turn < 10 ? 4 : 4096;
      const auto format =
          VideoFormat::make(pixels.name, 1 + dice.below(most), 1 + dice.below(most));
      CAPTURE(format.caps());
      const Layout device = format.device_layout();
      for (const Layout& each : {device, format.host_layout(), format.compact_layout()}) {
        check_layout(format, each);
      }
      for (unsigned plane = 0; plane < pixels.plane_count; ++plane) {
        REQUIRE(device.stride.at(plane) == device.stride[0]);
        REQUIRE(device.offset.at(plane) % 512 == 0);
      }
    }
  }
}

TEST_CASE("a frame with odd sides has the size that its format defines") {
  const std::map<std::string, uint64_t> sizes{{"I420", 15 + (2 * 6)},
                                              {"NV12", 15 + 12},
                                              {"P010_10LE", 54},
                                              {"Y42B", 15 + (2 * 9)},
                                              {"Y444_16LE", 90},
                                              {"YUY2", 36},
                                              {"RGB", 45},
                                              {"RGB10A2_LE", 60},
                                              {"GBRA", 60}};
  for (const auto& each : sizes) {
    CAPTURE(each.first);
    CHECK(VideoFormat::make(each.first, 5, 3).compact_layout().size == each.second);
  }
}

TEST_CASE("a layout whose numbers would wrap does not fit") {
  const auto format = VideoFormat::make("NV12", 64, 48);
  CHECK(format.fits({4608, {0, 3072}, {64, 64}}));
  CHECK_FALSE(format.fits({4608, {0, UINT64_MAX - 100}, {64, 64}}));
  CHECK_FALSE(format.fits({4608, {0, 3072}, {64, static_cast<uint32_t>(-64)}}));
  CHECK_FALSE(format.fits({4608, {0, 3072}, {63, 64}}));
  CHECK_FALSE(format.fits({limits::kFrameBytes + 1, {0, 3072}, {64, 64}}));
}

TEST_CASE("caps that are not raw video within the limits are refused") {
  const std::string good = "video/x-raw(memory:CUDAMemory), format=RGBA, width=32768, height=2";
  CHECK(VideoFormat::from_caps(good).width() == limits::kDimension);
  for (const std::string& bad :
       {std::string(), std::string("video/x-h264, width=2, height=2"), good + ", width=32769",
        good + ", height=0", good + ", height=-2", good + ", height=32768", good + ", format=v210",
        good + ", format=rggb", good + ", a=" + std::string(33, '<'),
        good + ", a=" + std::string(limits::kCapsBytes, 'a'), good + '\0'}) {
    CAPTURE(bad.substr(0, 100));
    CHECK(error_of([&] { VideoFormat::from_caps(bad); }) == Errc::InvalidArgument);
  }
}

}  // namespace cudaipc::test
