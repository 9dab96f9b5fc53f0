#include "demo/reference.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace cudaipc::demo {
namespace {

constexpr size_t kPlaneValues = size_t{kInputSide} * kInputSide;

// Interpolates at(column, row) bilinearly. Beyond an edge, the edge's value holds.
template <typename At>
auto interpolate(double x, double y, int columns, int rows, At at) {
  x = std::clamp(x, 0.0, columns - 1.0);
  y = std::clamp(y, 0.0, rows - 1.0);
  const int left = static_cast<int>(x);
  const int top = static_cast<int>(y);
  decltype(at(0, 0)) sum{};
  for (int down = 0; down < 2; ++down) {
    for (int across = 0; across < 2; ++across) {
      const double weight = (1 - std::abs(x - left - across)) * (1 - std::abs(y - top - down));
      if (weight == 0) continue;
      const auto value = at(left + across, top + down);
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += weight * value[i];
    }
  }
  return sum;
}

// Gives a frame's pixels as RGB from 0 to 1. One call of reference_input() owns it.
class Pixels {
 public:
  explicit Pixels(const GstVideoFrame& frame)
      : frame_(frame),
        format_(*frame.info.finfo),
        is_wide_(gst_video_format_get_info(format_.unpack_format)->bits > 8),
        rows_(frame.info.height) {
    const GstVideoColorimetry& colours = frame.info.colorimetry;
    gst_video_color_range_offsets(colours.range, &format_, offset_.data(), scale_.data());
    gst_video_color_matrix_get_Kr_Kb(colours.matrix, &red_share_, &blue_share_);
  }

  std::array<double, 3> rgb(int x, int y) {
    std::array<double, 3> pixel{};
    if (GST_VIDEO_FORMAT_INFO_IS_YUV(&format_)) {
      const double luma = sample(0, x, y);
      const auto [u, v] = chroma(x, y);
      const double red = luma + 2 * (1 - red_share_) * v;
      const double blue = luma + 2 * (1 - blue_share_) * u;
      const double green_share = 1 - red_share_ - blue_share_;
      pixel = {red, (luma - red_share_ * red - blue_share_ * blue) / green_share, blue};
    } else if (GST_VIDEO_FORMAT_INFO_IS_GRAY(&format_)) {
      pixel.fill(sample(0, x, y));
    } else {
      pixel = {sample(0, x, y), sample(1, x, y), sample(2, x, y)};
    }
    for (double& value : pixel) value = std::clamp(value, 0.0, 1.0);
    return pixel;
  }

 private:
  // An unpacked row has alpha and three components for every pixel, with chroma repeated.
  const uint8_t* unpacked_row(int y) {
    std::vector<uint8_t>& row = rows_[y];
    if (row.empty()) {
      row.resize(size_t{8} * (frame_.info.width + 1));
      format_.unpack_func(&format_, GST_VIDEO_PACK_FLAG_NONE, row.data(), frame_.data,
                          frame_.info.stride, 0, y, frame_.info.width);
    }
    return row.data();
  }

  double sample(int component, int x, int y) {
    const size_t at = size_t{4} * x + component + 1;
    uint16_t value = 0;
    if (is_wide_) {
      std::memcpy(&value, unpacked_row(y) + 2 * at, sizeof value);
      value >>= 16 - format_.depth[component];
    } else {
      value = unpacked_row(y)[at];
    }
    return static_cast<double>(value - offset_[component]) / scale_[component];
  }

  std::array<double, 2> chroma(int x, int y) {
    const int across = 1 << format_.w_sub[1];
    const int down = 1 << format_.h_sub[1];
    // Unless it is cosited, a chroma sample lies in the middle of its luma samples.
    const GstVideoChromaSite site = frame_.info.chroma_site;
    const double left = (site & GST_VIDEO_CHROMA_SITE_H_COSITED) != 0 ? 0 : (across - 1) / 2.0;
    const double top = (site & GST_VIDEO_CHROMA_SITE_V_COSITED) != 0 ? 0 : (down - 1) / 2.0;
    return interpolate((x - left) / across, (y - top) / down,
                       (frame_.info.width + across - 1) / across,
                       (frame_.info.height + down - 1) / down, [&](int column, int row) {
                         return std::array{sample(1, column * across, row * down),
                                           sample(2, column * across, row * down)};
                       });
  }

  const GstVideoFrame& frame_;
  const GstVideoFormatInfo& format_;
  const bool is_wide_;
  std::vector<std::vector<uint8_t>> rows_;
  std::array<int, GST_VIDEO_MAX_COMPONENTS> offset_{};
  std::array<int, GST_VIDEO_MAX_COMPONENTS> scale_{};
  double red_share_ = 0;
  double blue_share_ = 0;
};

}  // namespace

std::vector<float> reference_input(const GstVideoFrame& frame) {
  const int width = frame.info.width;
  const int height = frame.info.height;
  const double scale = static_cast<double>(kInputSide) / std::max(width, height);
  const int columns = std::max(1, static_cast<int>(std::lrint(width * scale)));
  const int rows = std::max(1, static_cast<int>(std::lrint(height * scale)));
  Pixels pixels(frame);
  std::vector<float> input(3 * kPlaneValues);
  for (size_t at = 0; at < kPlaneValues; ++at) {
    const int x = static_cast<int>(at % kInputSide) - (kInputSide - columns) / 2;
    const int y = static_cast<int>(at / kInputSide) - (kInputSide - rows) / 2;
    std::array<double, 3> pixel{};
    pixel.fill(kInputPad / 255);
    if (x >= 0 && x < columns && y >= 0 && y < rows) {
      pixel = interpolate((x + 0.5) * width / columns - 0.5, (y + 0.5) * height / rows - 0.5, width,
                          height, [&](int column, int row) { return pixels.rgb(column, row); });
    }
    for (size_t channel = 0; channel < 3; ++channel) {
      input[channel * kPlaneValues + at] =
          static_cast<float>((pixel[channel] - kInputMean[channel]) / kInputStd[channel]);
    }
  }
  return input;
}

bool matches_reference(const std::vector<float>& input, const std::vector<float>& reference) {
  const float tolerance = 0.25F / 255 / std::ranges::max(kInputStd);
  return std::ranges::equal(input, reference, [&](float value, float wanted) {
    return std::abs(value - wanted) <= tolerance;
  });
}

}  // namespace cudaipc::demo
