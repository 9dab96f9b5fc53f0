#include "preprocess/source.hpp"

#include <utility>

#include "base/error.hpp"
#include "format/structure_text.hpp"

namespace cudaipc {
namespace {

// The shares of red and of blue in luma.
std::pair<double, double> luma_weights(Colorimetry::Matrix matrix) {
  switch (matrix) {
    case Colorimetry::Matrix::Fcc:
      return {0.30, 0.11};
    case Colorimetry::Matrix::Bt709:
      return {0.2126, 0.0722};
    case Colorimetry::Matrix::Smpte240m:
      return {0.212, 0.087};
    case Colorimetry::Matrix::Bt2020:
      return {0.2627, 0.0593};
    default:
      return {0.299, 0.114};
  }
}

ColourMatrix colour_matrix(const Colorimetry& colorimetry, const Components& components) {
  // One level of 8 bits, and the largest sample, in the units in which samples are stored.
  const double level = 1U << (components.depth + components.shift - 8);
  const double largest = ((1U << components.depth) - 1) << components.shift;
  const double luma_range = colorimetry.is_full_range ? largest : 219 * level;
  const double chroma_range = colorimetry.is_full_range ? largest : 224 * level;
  ColourMatrix matrix{};
  matrix.scale = static_cast<float>(1 / luma_range);
  matrix.offset = colorimetry.is_full_range ? 0 : -16.0F / 219;
  if (!components.is_yuv) return matrix;

  const auto [red, blue] = luma_weights(colorimetry.matrix);
  const double red_v = 2 * (1 - red) / chroma_range;
  const double blue_u = 2 * (1 - blue) / chroma_range;
  matrix.chroma_zero = static_cast<float>(128 * level);
  matrix.red_v = static_cast<float>(red_v);
  matrix.green_u = static_cast<float>(-blue_u * blue / (1 - red - blue));
  matrix.green_v = static_cast<float>(-red_v * red / (1 - red - blue));
  matrix.blue_u = static_cast<float>(blue_u);
  return matrix;
}

Packing packing_of(const SourceJob& job, uint32_t sample_bytes, bool is_subsampled) {
  if (sample_bytes == 4) return Packing::Fields10;
  const bool is_wide = sample_bytes == 2;
  if (!is_subsampled) return is_wide ? Packing::Full16 : Packing::Full8;
  const bool is_paired = job.first_step == sample_bytes && job.others_step == 2 * sample_bytes &&
                         job.address[2] == job.address[1] + sample_bytes;
  const bool is_aligned = (job.address[0] | job.row_stride[0]) % (4 * sample_bytes) == 0 &&
                          (job.address[1] | job.row_stride[1]) % (2 * sample_bytes) == 0;
  if (is_paired && is_aligned) return is_wide ? Packing::P010 : Packing::Nv12;
  return is_wide ? Packing::Subsampled16 : Packing::Subsampled8;
}

}  // namespace

SourceJob describe_source(const VideoFormat& format, const Picture& picture) {
  const std::optional<Colorimetry>& colorimetry = format.colorimetry();
  if (!colorimetry) {
    throw Error(Errc::InvalidArgument,
                "The frame's colorimetry, \"" +
                    printable(structure_field(format.caps(), "colorimetry").value_or("")) +
                    "\", is unknown. Have the producer state one such as bt709, bt601 or 1:4:0:0.");
  }
  const PixelFormat& pixels = format.pixels();
  if (pixels.is_bayer && (format.width() < 2 || format.height() < 2)) {
    throw Error(Errc::InvalidArgument,
                "A Bayer frame needs 2x2 samples to have every colour. Use frame.planes instead.");
  }
  const Components& components = pixels.components;
  const uint32_t sample_bytes = pixels.planes[0].sample_bytes;
  SourceJob job{};
  for (size_t i = 0; i < 3; ++i) {
    const unsigned plane = components.plane[i];
    job.address[i] = device_pointer(picture.plane(plane)) + components.offset[i] * sample_bytes;
    job.row_stride[i] = picture.layout.stride.at(plane);
    if ((job.address[i] | job.row_stride[i]) % sample_bytes != 0) {
      throw Error(Errc::InvalidArgument,
                  "The frame's rows do not start at whole samples. Transform a copy of it.");
    }
  }
  const PlaneShape& first = pixels.planes[components.plane[0]];
  const PlaneShape& others = pixels.planes[components.plane[1]];
  job.first_step = first.channels * sample_bytes;
  job.others_step = others.channels * sample_bytes * (others.paired ? 2 : 1);
  job.packing = packing_of(job, sample_bytes, others.x_shift != 0 || others.paired);
  job.red_shift = components.red_field * components.depth;
  job.chroma_left = colorimetry->is_cosited_across ? 0 : 1;
  job.chroma_top = colorimetry->is_cosited_down || others.y_shift == 0 ? 0 : 1;
  job.chroma_row_step = 4 >> others.y_shift;
  job.last_chroma_column = static_cast<int32_t>((format.width() - 1) / 2);
  job.last_chroma_row = static_cast<int32_t>(format.rows(components.plane[1]) - 1);
  job.colour = colour_matrix(*colorimetry, components);
  return job;
}

}  // namespace cudaipc
