#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/export.hpp"
#include "preprocess/jobs.hpp"
#include "preprocess/options.hpp"

namespace cudaipc {

// x0, y0, x1 and y1, measured from the top left corner of the first pixel.
using Corners = std::array<double, 4>;

// The part of a frame that a picture of the output shows, and which way round.
struct View {
  std::optional<Corners> crop;
  int rotate = 0;  // Degrees clockwise, beyond the transform's own.
  bool flip = false;
};

// Where a frame lies in its picture of the output. The frame is cropped, rotated, flipped and then
// resized. It is a plain value.
class CUDAIPC_EXPORT Placement {
 public:
  // Throws Errc::InvalidArgument.
  Placement(const TransformOptions& options, const View& view, uint32_t frame_width,
            uint32_t frame_height);

  // Of the output.
  [[nodiscard]] uint32_t width() const { return across_.size; }
  [[nodiscard]] uint32_t height() const { return down_.size; }
  [[nodiscard]] bool is_transposed() const { return is_transposed_; }

  // Sets the job's axes and its `to`, for a picture whose first byte is at 0.
  void lay_out(RowJob& job, const TransformOptions& options, int32_t pixel_bytes,
               int32_t line_bytes) const;

  [[nodiscard]] cudaipc_placement describe() const;

 private:
  // One direction of the output.
  struct Extent {
    double start = 0;  // This and `length` are of the crop, in the frame's pixels.
    double length = 0;
    double offset = 0;  // This and `scaled` are of the resized crop, in whole output pixels.
    double scaled = 0;
    uint32_t size = 0;
    bool is_mirrored = false;

    [[nodiscard]] Axis axis(const TransformOptions& options, int32_t byte_stride) const;
  };

  Extent across_;
  Extent down_;
  bool is_transposed_ = false;
};

// Maps a box in the output back to its frame, and clips it to the part that was shown.
CUDAIPC_EXPORT Corners to_source(const cudaipc_placement& placement, const Corners& box);

}  // namespace cudaipc
