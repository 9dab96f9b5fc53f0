#include "format/stream_format.hpp"

#include "base/error.hpp"
#include "base/limits.hpp"

namespace cudaipc {

StreamFormat StreamFormat::from_caps(std::string_view caps) {
  if (caps.substr(0, caps.find_first_of(",(")) == TensorFormat::kMediaType) {
    return TensorFormat::from_caps(caps);
  }
  return VideoFormat::from_caps(caps);
}

const VideoFormat& StreamFormat::video() const {
  if (const auto* video = std::get_if<VideoFormat>(&format_)) return *video;
  throw Error(Errc::InvalidArgument,
              "The stream has tensors where video is needed. Check the address. Its caps are " +
                  printable(caps()));
}

const TensorFormat& StreamFormat::tensor() const {
  if (const auto* tensor = std::get_if<TensorFormat>(&format_)) return *tensor;
  throw Error(Errc::InvalidArgument,
              "The stream has video where tensors are needed. Check the address. Its caps are " +
                  printable(caps()));
}

const std::string& StreamFormat::caps() const {
  return is_video() ? video().caps() : std::get<TensorFormat>(format_).caps();
}

std::string StreamFormat::cuda_caps() const {
  return std::string(caps()).insert(caps().find(','), "(memory:CUDAMemory)");
}

Layout StreamFormat::layout(bool on_gpu) const {
  if (!is_video()) return {.size = tensor().bytes()};
  return on_gpu ? video().device_layout() : video().host_layout();
}

bool StreamFormat::fits(const Layout& layout) const {
  if (is_video()) return video().fits(layout);
  return layout.offset[0] == 0 && layout.size >= tensor().bytes() &&
         layout.size <= limits::kFrameBytes;
}

}  // namespace cudaipc
