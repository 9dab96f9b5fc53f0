#include "format/stream_format.hpp"

#include "base/error.hpp"
#include "format/caps_text.hpp"

namespace cudaipc {
namespace {

[[noreturn]] void throw_other_kind(const StreamFormat& format, const char* needed) {
  throw Error(Errc::InvalidArgument, "The stream has " + format.contents() + " where " + needed +
                                         " needed. Check the address. Its caps are " +
                                         printable(format.caps()));
}

}  // namespace

StreamFormat StreamFormat::from_caps(std::string_view caps) {
  if (media_type_in(caps) == TensorFormat::kMediaType) return TensorFormat::from_caps(caps);
  if (media_type_in(caps) == EmptyFormat::kMediaType) return EmptyFormat{plain_caps(caps)};
  return VideoFormat::from_caps(caps);
}

bool StreamFormat::is_known_to_stock() const {
  return is_video() && !video().pixels().is_bayer && !video().pixels().name.starts_with("GRAY");
}

std::string StreamFormat::contents() const {
  if (is_video()) return std::string(video().pixels().name) + " video";
  return is_tensor() ? "tensors" : "only results";
}

const VideoFormat& StreamFormat::video() const {
  if (const auto* video = std::get_if<VideoFormat>(&format_)) return *video;
  throw_other_kind(*this, "video is");
}

const TensorFormat& StreamFormat::tensor() const {
  if (const auto* tensor = std::get_if<TensorFormat>(&format_)) return *tensor;
  throw_other_kind(*this, "tensors are");
}

const std::string& StreamFormat::caps() const {
  if (is_video()) return video().caps();
  return is_tensor() ? tensor().caps() : std::get<EmptyFormat>(format_).caps;
}

std::string StreamFormat::cuda_caps() const {
  return std::string(caps()).insert(media_type_in(caps()).size(), "(memory:CUDAMemory)");
}

Layout StreamFormat::layout(bool on_gpu) const {
  if (is_video()) return on_gpu ? video().device_layout() : video().host_layout();
  return {.size = is_tensor() ? tensor().bytes() : 0};
}

bool StreamFormat::fits(const Layout& layout) const {
  if (is_video()) return video().fits(layout);
  return layout.offset[0] == 0 && (is_tensor() ? tensor().allows(layout.size) : layout.size == 0);
}

}  // namespace cudaipc
