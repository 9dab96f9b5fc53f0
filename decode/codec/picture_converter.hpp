#pragma once

#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "codec/picture_format.hpp"
#include "memory/picture.hpp"

struct SwsContext;

namespace cudaipc::decode {

// Gives libavcodec's frames as pictures in a format of ours, in place wherever it can. A decoder
// owns it, and uses it on one thread at a time.
class PictureConverter {
 public:
  // The result lasts as `frame` does, until the next call. `source_colorimetry` is that of `frame`.
  Picture convert(const AVFrame& frame, const Colorimetry& source_colorimetry,
                  const VideoFormat& target);

 private:
  struct FreeScaler {
    void operator()(SwsContext* scaler) const;
  };

  const AVFrame& scale(const AVFrame& frame, const Colorimetry& source_colorimetry,
                       AVPixelFormat pixel_format, const Colorimetry& colorimetry);
  Picture rearrange(const AVFrame& planar, const VideoFormat& target);

  std::unique_ptr<SwsContext, FreeScaler> scaler_;
  std::optional<std::tuple<PictureFormat, AVPixelFormat, int, bool, bool>> scaler_settings_;
  FramePtr scaled_ = make_frame();
  std::vector<std::byte> rearranged_;
};

}  // namespace cudaipc::decode
