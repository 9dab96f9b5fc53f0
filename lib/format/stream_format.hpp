#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "base/export.hpp"
#include "format/tensor_format.hpp"
#include "format/video_format.hpp"

namespace cudaipc {

// What the frames of a stream are: pictures or tensors. The session layer needs only the methods
// that serve both. It is an immutable value, which frames share and any thread may read.
class CUDAIPC_EXPORT StreamFormat {
 public:
  StreamFormat(VideoFormat video) : format_(std::move(video)) {}
  StreamFormat(TensorFormat tensor) : format_(std::move(tensor)) {}
  // Throws Errc::InvalidArgument.
  static StreamFormat from_caps(std::string_view caps);

  [[nodiscard]] bool is_video() const { return std::holds_alternative<VideoFormat>(format_); }
  // Each throws Errc::InvalidArgument for a stream of the other kind.
  [[nodiscard]] const VideoFormat& video() const;
  [[nodiscard]] const TensorFormat& tensor() const;

  // The caps without a memory feature, and with that of CUDA memory.
  [[nodiscard]] const std::string& caps() const;
  [[nodiscard]] std::string cuda_caps() const;

  // How a frame should lie in shared memory of that kind.
  [[nodiscard]] Layout layout(bool on_gpu) const;
  // Whether all of a frame lies within layout.size.
  [[nodiscard]] bool fits(const Layout& layout) const;

 private:
  std::variant<VideoFormat, TensorFormat> format_;
};

using FormatRef = std::shared_ptr<const StreamFormat>;

}  // namespace cudaipc
