#include "io/ffmpeg.hpp"

#include <array>
#include <cstdio>
#include <mutex>

#include "base/log.hpp"

namespace cudaipc::decode {
namespace {

thread_local bool is_captured = false;

void on_log(void* object, int level, const char* format, va_list arguments) {
  // The process may use FFmpeg for itself too.
  if (!is_captured) return av_log_default_callback(object, level, format, arguments);
  if (level > AV_LOG_WARNING || !log_is_on(LogCategory::Decode, LogLevel::Debug)) return;
  std::array<char, 512> text{};
  (void)std::vsnprintf(text.data(), text.size(), format, arguments);
  const std::string_view line = text.data();
  CUDAIPC_LOG(Decode, Debug, "FFmpeg: " + std::string(line.substr(0, line.find('\n'))));
}

}  // namespace

std::string_view side_data_of(const AVPacket& packet, AVPacketSideDataType type) {
  size_t size = 0;
  const uint8_t* data = av_packet_get_side_data(&packet, type, &size);
  return bytes_of(data, data != nullptr ? size : 0);
}

std::string error_text(int code) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  av_strerror(code, text.data(), text.size());
  return text.data();
}

void capture_ffmpeg_log() {
  static std::once_flag installed;
  std::call_once(installed, av_log_set_callback, on_log);
  is_captured = true;
}

}  // namespace cudaipc::decode
