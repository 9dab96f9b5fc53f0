#include "video/batch_job.hpp"

#include "base/limits.hpp"
#include "cuda/driver.hpp"
#include "frame/frame_source.hpp"

namespace cudaipc {
namespace {

std::string size_text(uint32_t width, uint32_t height) {
  return std::to_string(width) + "x" + std::to_string(height);
}

uint64_t picture_bytes(const TransformOptions& options, const Placement& placement) {
  return uint64_t{placement.width()} * placement.height() * options.format().channels *
         options.sample_bytes();
}

void check_bytes(const TransformOptions& options, const Placement& placement, size_t rows) {
  const uint64_t bytes = picture_bytes(options, placement) * rows;
  if (bytes <= limits::kBatchBytes) return;
  throw Error(Errc::InvalidArgument,
              "A batch of " + byte_count_text(bytes) + " is past the limit of " +
                  byte_count_text(limits::kBatchBytes) + ". Split it, or iterate over the video.");
}

}  // namespace

BatchJob::BatchJob(std::shared_ptr<Transform> transform, std::shared_ptr<DecoderPool> pool,
                   std::vector<uint64_t> indices, size_t files, bool has_file_axis)
    : transform_(std::move(transform)),
      pool_(std::move(pool)),
      indices_(std::move(indices)),
      has_file_axis_(has_file_axis),
      files_(files),
      placements_(indices_.size()),
      pending_(indices_.size() + files) {}

std::shared_ptr<Transform> BatchJob::transform_for(const VideoOptions& options,
                                                   std::shared_ptr<Transform> given) {
  if (given) return given;
  if (options.conversion) return std::make_shared<Transform>(*options.conversion);
  throw Error(
      Errc::InvalidArgument,
      "Frames in that format have no one array. Give a transform, or a format such as RGB.");
}

void BatchJob::check_rows(uint64_t files, uint64_t frames) {
  if (files <= limits::kTransformRows && frames <= limits::kTransformRows &&
      files * frames <= limits::kTransformRows) {
    return;
  }
  throw Error(Errc::InvalidArgument, "A batch may have " + std::to_string(limits::kTransformRows) +
                                         " frames at most. Split it, or iterate over the video.");
}

// A batch's boxes map back to the upright frame, which is the one that its user knows.
Placement BatchJob::place(const File& file, const VideoFormat& format) const {
  const bool is_turned = file.orientation.rotate % 180 != 0;
  return {transform_->options(),
          {},
          is_turned ? format.height() : format.width(),
          is_turned ? format.width() : format.height()};
}

void BatchJob::start(size_t file, const TrackRef& track, const View& orientation) noexcept try {
  const TrackInfo& info = track->info();
  files_[file] = {track, orientation};
  const Placement first = place(files_[file], info.format->video());
  check_bytes(transform_->options(), first, indices_.size());
  std::vector<WantedFrame> wanted;
  for (size_t row = file * frames(); row < (file + 1) * frames(); ++row) {
    if (indices_[row] >= info.length())
      throw no_such_frame(indices_[row], {0, info.length(), true}, info.name);
    wanted.push_back({indices_[row], row});
  }
  if (indices_.empty()) array_for(first, 0, pool_->gpu() ? pool_->gpu()->copy_stream() : nullptr);
  pool_->decode(track, wanted, weak_from_this());
  finish(0, nullptr);
} catch (...) {
  fail(current_error());
}

void BatchJob::fail(const Error& error) noexcept {
  finish(0, &error);
}

void BatchJob::allocate(const Placement& placement, CUstream stream) {
  check_bytes(transform_->options(), placement, indices_.size());
  const std::shared_ptr<Gpu>& gpu = pool_->gpu();
  std::unique_ptr<Batch> batch = transform_->make_blank(
      placement.width(), placement.height(), indices_.size(),
      has_file_axis_ ? std::optional<uint32_t>(files_.size()) : std::nullopt, gpu, stream);
  // Only this stream waits for the memory's last reader, and the other decoders have their own.
  if (gpu) {
    const Gpu::Scope scope(*gpu);
    check_cuda(driver().cuStreamSynchronize(stream), "cuStreamSynchronize");
  }
  array_ = batch->data(CUDAIPC_NO_STREAM);
  batch_ = std::move(batch);
  width_ = placement.width();
  height_ = placement.height();
}

std::byte* BatchJob::array_for(const Placement& placement, size_t row, CUstream stream) {
  const std::lock_guard lock(allocation_mutex_);
  if (array_ == nullptr) allocate(placement, stream);
  if (placement.width() == width_ && placement.height() == height_) return array_;
  throw Error(Errc::InvalidArgument, "Frame " + std::to_string(indices_[row]) + " of " +
                                         files_[row / frames()].track->info().name + " is " +
                                         size_text(placement.width(), placement.height()) +
                                         ", but another of the batch is " +
                                         size_text(width_, height_) +
                                         ". Give a transform with a width and a height.");
}

void BatchJob::write(size_t row, const FormatRef& format, const Picture& picture, CUstream stream) {
  const File& file = files_[row / frames()];
  const TransformOptions& options = transform_->options();
  const Placement& placement = placements_[row].emplace(place(file, format->video()));
  View view = file.orientation;
  // The transform's own turn comes after the mirror, which reverses it.
  if (view.flip) view.rotate -= 2 * (options->rotate % 360);
  const TransformInput input{&format->video(), picture, view};
  TransformPlan plan(options, {&input, 1});
  const uint64_t bytes = picture_bytes(options, placement);
  plan.set_array({array_for(placement, row, stream) + row * bytes, bytes});
  plan.keep_to_one_thread();
  plan.run(nullptr, pool_->gpu().get(), stream);
}

void BatchJob::finish(size_t /*row*/, const Error* error) noexcept {
  const std::lock_guard lock(mutex_);
  if (error != nullptr && !error_) error_ = *error;
  if (--pending_ == 0 || error_) done_.notify_all();
}

bool BatchJob::wait(Deadline deadline) {
  std::unique_lock lock(mutex_);
  while (pending_ > 0 && !error_ && Clock::now() < deadline) {
    wait_until(done_, lock, decoding_wait_slice(deadline));
  }
  return pending_ == 0 || error_.has_value();
}

std::unique_ptr<Batch> BatchJob::take() {
  const std::lock_guard lock(mutex_);
  // After an error, decoders may still be writing, so the memory stays with this job.
  if (error_) throw Error(*error_);
  if (!batch_) throw Error(Errc::InvalidArgument, "The batch has been taken already.");
  batch_->set_placements(std::move(placements_));
  return std::move(batch_);
}

}  // namespace cudaipc
