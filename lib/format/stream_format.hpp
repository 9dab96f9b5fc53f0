#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "base/export.hpp"
#include "format/tensor_format.hpp"
#include "format/video_format.hpp"

namespace cudaipc {

// A stream whose frames have only times and metas, and so need no memory. It is a plain value.
struct EmptyFormat {
  static constexpr std::string_view kMediaType = "application/x-cudaipc-results";

  std::string caps{kMediaType};
};

// What the frames of a stream are: pictures, tensors or empty. The session layer needs only the
// methods that serve all. It is an immutable value, which frames share and any thread may read.
class CUDAIPC_EXPORT StreamFormat {
 public:
  StreamFormat(VideoFormat video) : format_(std::move(video)) {}
  StreamFormat(TensorFormat tensor) : format_(std::move(tensor)) {}
  StreamFormat(EmptyFormat empty) : format_(std::move(empty)) {}
  // Throws Errc::InvalidArgument.
  static StreamFormat from_caps(std::string_view caps);

  [[nodiscard]] bool is_video() const { return std::holds_alternative<VideoFormat>(format_); }
  [[nodiscard]] bool is_tensor() const { return std::holds_alternative<TensorFormat>(format_); }
  [[nodiscard]] bool is_empty() const { return std::holds_alternative<EmptyFormat>(format_); }
  // Whether stock's elements can read it. Release 1.0.0 has the same formats as they have.
  [[nodiscard]] bool is_known_to_stock() const;
  // For messages: "GRAY8 video", "tensors" or "only results".
  [[nodiscard]] std::string contents() const;

  // Each throws Errc::InvalidArgument for a stream of another kind.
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
  std::variant<VideoFormat, TensorFormat, EmptyFormat> format_;
};

using FormatRef = std::shared_ptr<const StreamFormat>;

}  // namespace cudaipc
