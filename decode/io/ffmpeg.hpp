#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/pixdesc.h>
}

#include <memory>
#include <new>
#include <string>
#include <string_view>

// Ownership of FFmpeg's objects, and its errors and log.
namespace cudaipc::decode {

template <auto Free>
struct FreeByAddress {
  template <typename Object>
  void operator()(Object* object) const {
    Free(&object);
  }
};

using PacketPtr = std::unique_ptr<AVPacket, FreeByAddress<av_packet_free>>;
using FramePtr = std::unique_ptr<AVFrame, FreeByAddress<av_frame_free>>;
using ParametersPtr = std::unique_ptr<AVCodecParameters, FreeByAddress<avcodec_parameters_free>>;
using CodecContextPtr = std::unique_ptr<AVCodecContext, FreeByAddress<avcodec_free_context>>;

template <typename Object>
Object* allocated(Object* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

inline PacketPtr make_packet() {
  return PacketPtr(allocated(av_packet_alloc()));
}

inline FramePtr make_frame() {
  return FramePtr(allocated(av_frame_alloc()));
}

inline std::string_view bytes_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

inline std::string_view bytes_of(const AVPacket& packet) {
  return bytes_of(packet.data, packet.size);
}

// Empty if the packet has none of that type.
std::string_view side_data_of(const AVPacket& packet, AVPacketSideDataType type);

// "Invalid data found when processing input"
std::string error_text(int code);

// From now on, what FFmpeg logs on this thread goes to our log and not to standard error.
void capture_ffmpeg_log();

}  // namespace cudaipc::decode
