#include "video/video_source.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

#include "base/fd.hpp"
#include "frame/frame_source_contract.hpp"
#include "index/open_track.hpp"
#include "pool.hpp"

namespace cudaipc::test {
namespace {

void write_contract_file(const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  file << "YUV4MPEG2 W32 H1 F30:1 Cmono\n";
  for (uint64_t index = 0; index < kContractFrames; ++index) {
    std::array<char, 32> picture{};
    fill_frame(reinterpret_cast<std::byte*>(picture.data()), index);
    (file << "FRAME\n").write(picture.data(), picture.size());
  }
}

}  // namespace

TEST_CASE("a video file keeps the contract of a frame source") {
  const Fd file(memfd_create("contract", MFD_CLOEXEC));
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  write_contract_file(path);
  cudaipc_video_options given = CUDAIPC_VIDEO_OPTIONS_INIT;
  given.format = "native";
  const VideoOptions options(given);
  const std::atomic<bool> cancelled{false};
  VideoSource source(decode::open_track(path, path, options.track, cancelled),
                     decode::pool_for(nullptr, false), options);
  Waiter waiter(source);
  check_finished_source(source, waiter);
}

}  // namespace cudaipc::test
