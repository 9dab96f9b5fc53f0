#include "preprocess/placement.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <utility>

#include "base/error.hpp"

namespace cudaipc {
namespace {

Corners clipped_crop(const std::optional<Corners>& crop, double width, double height) {
  if (!crop) return {0, 0, width, height};
  const auto [x0, y0, x1, y1] = *crop;
  const Corners clipped{std::max(x0, 0.0), std::max(y0, 0.0), std::min(x1, width),
                        std::min(y1, height)};
  const bool is_finite = std::ranges::all_of(*crop, [](double at) { return std::isfinite(at); });
  // Anything thinner is a rounding error, and would be scaled without bound.
  constexpr double kThinnest = 1e-6;
  if (is_finite && clipped[2] - clipped[0] > kThinnest && clipped[3] - clipped[1] > kThinnest) {
    return clipped;
  }
  std::ostringstream text;
  text << "The crop (" << x0 << ", " << y0 << ", " << x1 << ", " << y1 << ") ";
  if (!is_finite) {
    text << "is not finite. Leave out such boxes.";
  } else if (x1 - x0 > kThinnest && y1 - y0 > kThinnest) {
    text << "lies outside its " << width << "x" << height << " frame. Leave out such boxes.";
  } else {
    text << "is empty. A crop is x0, y0, x1 and y1, with x0 below x1 and y0 below y1.";
  }
  throw Error(Errc::InvalidArgument, text.str());
}

// Ties go to the even number, as in Python and so in Ultralytics.
double whole_pixels(double length) {
  return std::max(std::nearbyint(length), 1.0);
}

int64_t fixed_point(double position) {
  return std::llround(position * static_cast<double>(kOnePixel));
}

}  // namespace

Placement::Placement(const TransformOptions& options, const View& view, uint32_t frame_width,
                     uint32_t frame_height) {
  check_rotation(view.rotate);
  const auto [x0, y0, x1, y1] = clipped_crop(view.crop, frame_width, frame_height);
  const int turns = (options->rotate / 90 + view.rotate / 90) & 3;
  is_transposed_ = turns % 2 != 0;
  across_ = {.start = x0, .length = x1 - x0};
  down_ = {.start = y0, .length = y1 - y0};
  if (is_transposed_) std::swap(across_, down_);
  across_.is_mirrored = (turns == 1 || turns == 2) != ((options->flip != 0) != view.flip);
  down_.is_mirrored = turns >= 2;

  for (auto [extent, size] : {std::pair{&across_, options->width}, {&down_, options->height}}) {
    extent->size = size != 0 ? size : static_cast<uint32_t>(whole_pixels(extent->length));
    extent->scaled = extent->size;
  }
  if (options->fit == CUDAIPC_FIT_STRETCH) return;
  const auto [to_fit, to_fill] =
      std::minmax({across_.size / across_.length, down_.size / down_.length});
  const double scale = options->fit == CUDAIPC_FIT_LETTERBOX ? to_fit : to_fill;
  for (Extent* extent : {&across_, &down_}) {
    extent->scaled = whole_pixels(extent->length * scale);
    extent->offset = std::trunc((extent->size - extent->scaled) / 2);
  }
}

Axis Placement::Extent::axis(const TransformOptions& options, int32_t byte_stride) const {
  // A mirrored output is made from its far end, so that the source is always read forwards.
  const double begin = is_mirrored ? size - offset - scaled : offset;
  const double step = length / scaled;
  double first_position = step / 2 - 0.5;
  if (options->filter == CUDAIPC_FILTER_NEAREST) {
    // Pillow takes the pixel under an output's centre, and the others the one under its corner. The
    // nudge keeps a rounding error from moving a position that lies on an edge.
    const double nudged =
        (options->antialias != 0 ? step / 2 : 0) + std::min(0.25 / scaled, step / 4);
    first_position = is_mirrored ? step - nudged : nudged;
  }
  const auto in_output = [&](double at) {
    return static_cast<int32_t>(std::clamp<double>(at, 0, size));
  };
  return {.origin = fixed_point(start + first_position - begin * step),
          .step = std::max<int64_t>(fixed_point(step), 1),
          .first = static_cast<int32_t>(start),
          .last = static_cast<int32_t>(std::ceil(start + length - 1e-9)) - 1,
          .begin = in_output(begin),
          .end = in_output(begin + scaled),
          .size = static_cast<int32_t>(size),
          .byte_stride = is_mirrored ? -byte_stride : byte_stride};
}

void Placement::lay_out(RowJob& job, const TransformOptions& options, int32_t pixel_bytes,
                        int32_t line_bytes) const {
  job.x = across_.axis(options, pixel_bytes);
  job.y = down_.axis(options, line_bytes);
  job.to = 0;
  for (const Axis* axis : {&job.x, &job.y}) {
    job.to += uint64_t{1} * (axis->size - 1) * std::max(-axis->byte_stride, 0);
  }
  if (is_transposed_) std::swap(job.x, job.y);
}

cudaipc_placement Placement::describe() const {
  cudaipc_placement placement{};
  placement.transposed = is_transposed_ ? 1 : 0;
  for (int direction = 0; direction < 2; ++direction) {
    const Extent& extent = (direction == 0) != is_transposed_ ? across_ : down_;
    const double step = extent.length / extent.scaled;
    const double corner = extent.is_mirrored ? extent.offset + extent.scaled : extent.offset;
    placement.scale[direction] = extent.is_mirrored ? -step : step;
    placement.offset[direction] = extent.start - corner * placement.scale[direction];
    placement.crop[direction] = extent.start;
    placement.crop[direction + 2] = extent.start + extent.length;
  }
  return placement;
}

Corners to_source(const cudaipc_placement& placement, const Corners& box) {
  Corners result{};
  for (size_t direction = 0; direction < 2; ++direction) {
    const size_t from = placement.transposed != 0 ? 1 - direction : direction;
    const bool is_mirrored = placement.scale[direction] < 0;
    for (const size_t corner : {0, 2}) {
      const double at = box[from + (is_mirrored ? 2 - corner : corner)];
      result[direction + corner] =
          std::clamp(at * placement.scale[direction] + placement.offset[direction],
                     placement.crop[direction], placement.crop[direction + 2]);
    }
  }
  return result;
}

}  // namespace cudaipc
