#include "preprocess/plan.hpp"

#include <string>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/round.hpp"
#include "preprocess/cpu_transform.hpp"
#include "preprocess/demosaic.hpp"
#include "preprocess/gpu_transform.hpp"
#include "preprocess/pixel_maths.hpp"
#include "preprocess/source.hpp"

namespace cudaipc {
namespace {

std::string size_text(uint32_t width, uint32_t height) {
  return std::to_string(width) + "x" + std::to_string(height);
}

Error in_row(size_t row, const std::string& text) {
  return {Errc::InvalidArgument, "Row " + std::to_string(row) + ": " + text};
}

FilterJob filter_job(const TransformOptions& options) {
  const int32_t antialias = options->antialias != 0 ? 1 : 0;
  if (options->filter != CUDAIPC_FILTER_BICUBIC) return {0, 0, -1, 0, 1, antialias};
  // Keys's parameter is -0.5 in Pillow, and -0.75 in OpenCV and in PyTorch without antialias.
  const float keys = antialias != 0 ? -0.5F : -0.75F;
  return {keys + 2, -keys - 3, 0, keys, 2, antialias};
}

OutputJob output_job(const TransformOptions& options, int32_t channel_bytes) {
  const OutputFormat& format = options.format();
  static_assert(static_cast<int>(SampleType::UInt8) == CUDAIPC_DTYPE_UINT8);
  OutputJob job{};
  job.type = static_cast<SampleType>(options->dtype);
  job.channels = static_cast<int32_t>(format.channels);
  job.filter = filter_job(options);
  for (size_t colour = 0; colour < 4; ++colour) {
    const uint32_t place = format.place_of[colour];
    job.channel_offset[colour] = static_cast<int32_t>(place) * channel_bytes;
    if (colour == 3) break;
    job.scale[colour] = job.type == SampleType::UInt8 ? 255 : 1 / options->std[place];
    job.bias[colour] = -options->mean[place] / options->std[place];
    job.pad[colour] = options->pad[place] / 255;
  }
  return job;
}

// Every output then lies on the centre of a source pixel, where a filter changes nothing.
bool lies_on_pixels(const FilterJob& filter, const Axis& axis) {
  return (axis.origin | axis.step) % kOnePixel == 0 && !is_widened(filter, axis);
}

Passes passes_for(const TransformOptions& options, const FilterJob& filter, const RowJob& job,
                  bool is_transposed) {
  if (options->filter == CUDAIPC_FILTER_NEAREST ||
      (lies_on_pixels(filter, job.x) && lies_on_pixels(filter, job.y))) {
    return Passes::None;
  }
  // Pillow resizes the lines, clips what overshoots, and then resizes the columns. Going down first
  // is much faster, and lines that shrink this far overshoot too seldom for a model to tell.
  constexpr int64_t kSmoothStep = 4 * kOnePixel;
  if (filter.antialias == 0 || filter.radius == 1 ||
      (is_transposed ? job.y : job.x).step >= kSmoothStep) {
    return Passes::DownAcross;
  }
  return is_transposed ? Passes::DownClipAcross : Passes::AcrossClipDown;
}

}  // namespace

TransformPlan::TransformPlan(const TransformOptions& options, const TransformInput& input,
                             const Picture& frame)
    : TransformPlan(options, {&input, 1}, &frame.layout) {
  array_ = frame.plane(0);
  keep_to_one_thread();
}

TransformPlan::TransformPlan(const TransformOptions& options,
                             std::span<const TransformInput> inputs, const Layout* layout)
    : width_(options->width),
      height_(options->height),
      threads_(options->threads),
      sample_bytes_(options.sample_bytes()) {
  if (inputs.size() > limits::kTransformRows) {
    throw in_row(
        limits::kTransformRows,
        "A batch may have " + std::to_string(limits::kTransformRows) + " rows at most. Split it.");
  }
  rows_.reserve(inputs.size());
  placements_.reserve(inputs.size());
  for (const TransformInput& input : inputs) {
    try {
      place(options, input);
    } catch (const Error& error) {
      throw in_row(&input - inputs.data(), error.what());
    }
  }

  const uint64_t plane_bytes = uint64_t{width_} * height_ * options.sample_bytes();
  picture_bytes_ = plane_bytes * options.format().channels;
  if (picture_bytes_ > limits::kFrameBytes) {
    throw in_row(0, "A picture of " + size_text(width_, height_) + " takes " +
                        byte_count_text(picture_bytes_) + ", which is past the limit of " +
                        byte_count_text(limits::kFrameBytes) + ". Lower width and height.");
  }
  if (picture_bytes_ * rows_.size() > limits::kBatchBytes) {
    throw in_row(limits::kBatchBytes / picture_bytes_,
                 "A batch of " + byte_count_text(picture_bytes_ * rows_.size()) +
                     " is past the limit of " + byte_count_text(limits::kBatchBytes) +
                     ". Split it, or lower width and height.");
  }

  const bool is_planar = options->layout == CUDAIPC_LAYOUT_CHW;
  const auto pixel_bytes =
      static_cast<int32_t>(options.sample_bytes() * (is_planar ? 1 : options.format().channels));
  const auto line_bytes =
      static_cast<int32_t>(layout != nullptr ? layout->stride[0] : pixel_bytes * width_);
  const uint64_t plane_step =
      layout != nullptr ? layout->offset[1] - layout->offset[0] : plane_bytes;
  output_ =
      output_job(options, static_cast<int32_t>(is_planar ? plane_step : options.sample_bytes()));
  for (size_t row = 0; row < rows_.size(); ++row) {
    RowJob& job = rows_[row];
    if (const auto& placement = placements_[row]) {
      placement->lay_out(job, options, pixel_bytes, line_bytes);
      for (Axis* axis : {&job.x, &job.y}) {
        if (!is_widened(output_.filter, *axis)) continue;
        axis->distance_scale = static_cast<float>(kOnePixel) / static_cast<float>(axis->step);
      }
      job.passes = passes_for(options, output_.filter, job, placement->is_transposed());
    } else {
      job.x = {0, kOnePixel, 0, 0, 0, 0, static_cast<int32_t>(width_), pixel_bytes};
      job.y = {0, kOnePixel, 0, 0, 0, 0, static_cast<int32_t>(height_), line_bytes};
    }
    job.to += row * picture_bytes_;
  }
}

void TransformPlan::place(const TransformOptions& options, const TransformInput& input) {
  RowJob& job = rows_.emplace_back();
  std::optional<Placement>& place = placements_.emplace_back();
  if (input.format == nullptr) return;
  job.source = describe_source(*input.format, input.picture);
  if (input.format->pixels().is_bayer) {
    const DemosaicJob mosaic = plan_demosaic(*input.format, input.picture);
    if (mosaics_.emplace(mosaic.from, mosaic).second) demosaiced_bytes_ += demosaiced_bytes(mosaic);
    if (demosaiced_bytes_ > limits::kBatchBytes) {
      throw Error(Errc::InvalidArgument, "The Bayer frames are past the limit of " +
                                             byte_count_text(limits::kBatchBytes) +
                                             " as RGB. Split the batch.");
    }
  }
  const Placement& placement =
      place.emplace(options, input.view, input.format->width(), input.format->height());
  if (width_ == 0) width_ = placement.width();
  if (height_ == 0) height_ = placement.height();
  if (placement.width() != width_ || placement.height() != height_) {
    throw Error(Errc::InvalidArgument, "It is " + size_text(placement.width(), placement.height()) +
                                           ", but the batch starts with " +
                                           size_text(width_, height_) +
                                           ". Give the transform a width and a height.");
  }
}

void TransformPlan::set_array(std::span<std::byte> array) {
  const uint64_t wanted = picture_bytes_ * rows_.size();
  if (array.size() != wanted || device_pointer(array.data()) % sample_bytes_ != 0) {
    throw Error(Errc::InvalidArgument, "The array must have " + std::to_string(wanted) +
                                           " bytes, and be aligned to its samples. It has " +
                                           std::to_string(array.size()) + ".");
  }
  array_ = array.data();
}

uint64_t TransformPlan::jobs_offset() const {
  return array_ != nullptr ? 0 : round_up<uint64_t>(picture_bytes_ * rows_.size(), alignof(RowJob));
}

uint64_t TransformPlan::bytes() const {
  return jobs_offset() + rows_.size() * sizeof(RowJob) + demosaiced_bytes_;
}

std::vector<std::optional<Placement>> TransformPlan::take_placements() {
  return std::move(placements_);
}

void TransformPlan::demosaic_into(std::byte* memory, Gpu* gpu, CUstream stream) {
  for (auto& [address, mosaic] : mosaics_) {
    mosaic.to = device_pointer(memory);
    memory += demosaiced_bytes(mosaic);
    demosaic(mosaic, gpu, stream);
  }
  for (RowJob& row : rows_) {
    const auto found = mosaics_.find(row.source.address[0]);
    if (found != mosaics_.end()) read_demosaiced(row.source, found->second);
  }
}

void TransformPlan::run(std::byte* memory, Gpu* gpu, CUstream stream) {
  if (rows_.empty()) return;
  if (!mosaics_.empty()) demosaic_into(memory + bytes() - demosaiced_bytes_, gpu, stream);
  for (RowJob& row : rows_) row.to += device_pointer(array(memory));
  output_.rows = device_pointer(memory) + jobs_offset();
  if (gpu != nullptr) {
    queue_transform(output_, rows_, *gpu, stream);
  } else {
    transform_on_cpu(output_, rows_, threads_);
  }
}

}  // namespace cudaipc
