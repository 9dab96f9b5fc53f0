#include "index/picture_folder.hpp"

#include <strings.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/limits.hpp"
#include "bitstream/natural_order.hpp"
#include "track/codec.hpp"
#include "track/packet_reader.hpp"

namespace cudaipc::decode {
namespace {

constexpr uint32_t kFramesPerSecond = 25;  // As FFmpeg takes it.

bool is_picture(const std::filesystem::path& name) {
  // macOS leaves a hidden file with the same extension beside each picture.
  return !name.string().starts_with('.') &&
         std::ranges::any_of(std::array{".jpg", ".jpeg", ".png"}, [&](const char* extension) {
           return strcasecmp(name.extension().c_str(), extension) == 0;
         });
}

std::vector<std::string> list_pictures(const FileRef& folder) {
  std::vector<std::string> names;
  std::error_code failure;
  for (std::filesystem::directory_iterator each(folder.path, failure), end; !failure && each != end;
       each.increment(failure)) {
    if (is_picture(each->path().filename())) names.push_back(each->path().filename());
    if (names.size() > limits::kVideoFrames) {
      throw Error(Errc::BadFile, folder.name + " is past the limit of " +
                                     std::to_string(limits::kVideoFrames) + " pictures. Split it.");
    }
  }
  if (failure) throw open_error(folder.name, failure.value());
  if (names.empty()) {
    throw Error(Errc::BadFile, folder.name +
                                   " is a folder with no .jpg, .jpeg or .png picture. "
                                   "Give a video file, or a folder of its frames.");
  }
  std::ranges::sort(names, is_naturally_before);
  return names;
}

}  // namespace

void index_folder(Track& track, const std::atomic<bool>& cancelled) {
  TrackInfo& info = track.description;
  if (track.options.track > 0) {
    throw Error(Errc::InvalidArgument, info.name + " is a folder, whose only track is 0.");
  }
  constexpr uint64_t kPeriod = 1'000'000'000 / kFramesPerSecond;
  for (const std::string& name : list_pictures(track.file)) {
    if (cancelled) throw Error(Errc::Closed, info.name + " was closed while it was read.");
    const auto number = static_cast<uint32_t>(track.packets.size());
    track.pictures.push_back(
        FileRef::at(track.file.path + "/" + name, "'" + printable(name) + "' in " + info.name));
    track.packets.push_back(
        {.start = number, .order = static_cast<int32_t>(number), .is_key = true});
    track.frames.push_back(number);
    info.timestamps.push_back(number * kPeriod);
  }
  info.container = "folder";
  info.rate_numerator = kFramesPerSecond;
  info.duration = info.length() * kPeriod;
  track.sequences.emplace_back();
  track.parameters.reset(allocated(avcodec_parameters_alloc()));
  // Either kind may come next, and each is a keyframe.
  track.parameters->codec_id = AV_CODEC_ID_MJPEG;

  PacketReader reader(track);
  for (uint32_t number = 0; number < track.packets.size() && !cancelled; ++number) {
    const AVPacket& packet = reader.read(number);
    track.codec = codec_for_picture(packet);
    const auto picture =
        track.codec != nullptr ? Codec::describe(track, number, packet) : std::nullopt;
    if (!picture) continue;
    info.codec = avcodec_get_name(track.codec->id);
    track.sequences[0].format = picture->format;
    return;
  }
  throw Error(Errc::BadFile,
              "None of the pictures in " + info.name + " is a valid JPEG or PNG file.");
}

}  // namespace cudaipc::decode
