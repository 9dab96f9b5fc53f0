#include "index/stream_choice.hpp"

extern "C" {
#include <libavutil/parseutils.h>
}

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

namespace cudaipc::decode {
namespace {

bool is_video(const AVStream& stream) {
  constexpr int kStills = AV_DISPOSITION_ATTACHED_PIC | AV_DISPOSITION_TIMED_THUMBNAILS;
  return stream.codecpar->codec_type == AVMEDIA_TYPE_VIDEO && (stream.disposition & kStills) == 0;
}

std::string_view display_matrix_of(const AVStream& stream) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 0)
  const AVPacketSideData* found =
      av_packet_side_data_get(stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data,
                              AV_PKT_DATA_DISPLAYMATRIX);
  return found != nullptr ? bytes_of(found->data, found->size) : "";
#else
  size_t size = 0;
  const uint8_t* data = av_stream_get_side_data(&stream, AV_PKT_DATA_DISPLAYMATRIX, &size);
  return bytes_of(data, data != nullptr ? size : 0);
#endif
}

}  // namespace

std::vector<int> candidate_streams(const Demuxer& demuxer, int track, const std::string& name) {
  const std::span<AVStream*> streams = demuxer.streams();
  std::vector<int> found;
  std::string listed;
  for (const AVStream* stream : streams) {
    if (!is_video(*stream)) continue;
    found.push_back(stream->index);
    listed += (listed.empty() ? "" : ", ") + std::to_string(stream->index);
  }
  if (found.empty()) {
    const bool has_audio = std::ranges::any_of(streams, [](const AVStream* stream) {
      return stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO;
    });
    throw Error(Errc::BadFile, name + " holds no video" + (has_audio ? ", only audio" : "") +
                                   ". Give a video file.");
  }
  if (track >= 0) {
    if (std::ranges::count(found, track) > 0) return {track};
    throw Error(Errc::InvalidArgument, name + " has no video track " + std::to_string(track) +
                                           ". Its video tracks are: " + listed + ".");
  }
  if (track == CUDAIPC_FIRST_TRACK) return found;
  std::ranges::stable_sort(found, std::greater{}, [&](int index) {
    const AVStream& stream = *streams[index];
    return std::pair{(stream.disposition & AV_DISPOSITION_DEFAULT) != 0,
                     int64_t{stream.codecpar->width} * stream.codecpar->height};
  });
  return found;
}

void read_orientation(const AVStream& stream, TrackInfo& info) {
  std::array<int32_t, 9> matrix{};
  const std::string_view bytes = display_matrix_of(stream);
  if (bytes.size() < sizeof matrix) return;
  std::memcpy(matrix.data(), bytes.data(), sizeof matrix);
  // The stored point (x, y) is shown at (a x + c y, b x + d y).
  const int64_t a = matrix[0];
  const int64_t b = matrix[1];
  const int64_t c = matrix[3];
  const int64_t d = matrix[4];
  // Mirroring comes last and changes only the shown x, so the shown y tells the rotation.
  if (std::abs(d) >= std::abs(b)) {
    info.rotation = d < 0 ? 180 : 0;
    info.is_mirrored = (a < 0) != (d < 0);
  } else {
    info.rotation = b > 0 ? 90 : 270;
    info.is_mirrored = (c > 0) == (b > 0);
  }
}

double stated_duration(const Demuxer& demuxer, const AVStream& stream) {
  if ((demuxer.is("mov") || demuxer.is("avi")) && stream.duration > 0) {
    return static_cast<double>(stream.duration) * av_q2d(stream.time_base);
  }
  if (!demuxer.is("matroska")) return 0;
  int64_t microseconds = demuxer.streams().size() == 1 ? demuxer.context().duration : 0;
  if (const auto* tag = av_dict_get(stream.metadata, "DURATION", nullptr, 0)) {
    av_parse_time(&microseconds, tag->value, 1);
  }
  return static_cast<double>(std::max<int64_t>(microseconds, 0)) / AV_TIME_BASE;
}

}  // namespace cudaipc::decode
