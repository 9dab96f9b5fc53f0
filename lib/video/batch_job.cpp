#include "video/batch_job.hpp"

#include <algorithm>
#include <cstring>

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

uint64_t index_at(const TrackInfo& info, uint64_t time) {
  if (time >= info.duration && time != info.timestamps.back()) {
    const auto seconds = [](uint64_t at) { return std::to_string(static_cast<double>(at) / 1e9); };
    throw Error(Errc::NoSuchFrame, info.name + " has no frame at " + seconds(time) +
                                       " s: it lasts from 0 to " + seconds(info.duration) + " s");
  }
  return std::ranges::upper_bound(info.timestamps, time) - info.timestamps.begin() - 1;
}

// Any other error may strike every file, and a loader that skips bad ones must not hide it.
bool is_fault_of_file(const Error& error) {
  switch (error.code()) {
    case Errc::BadFile:
    case Errc::FrameFailed:
    case Errc::InvalidArgument:
    case Errc::NoSuchFile:
    case Errc::NoSuchFrame:
    case Errc::Permission:
    case Errc::StreamChanged:
      return true;
    default:
      return false;
  }
}

}  // namespace

BatchJob::BatchJob(std::shared_ptr<Transform> transform, std::shared_ptr<DecoderPool> pool,
                   Request request)
    : transform_(std::move(transform)),
      pool_(std::move(pool)),
      indices_(std::move(request.frames)),
      clips_(std::move(request.clips)),
      has_file_axis_(request.has_file_axis),
      survives_bad_files_(request.survives_bad_files),
      files_(clips_.size()),
      placements_(indices_.size()),
      pending_(indices_.size() + files_.size()),
      file_errors_(files_.size()) {}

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
Placement BatchJob::place(size_t file, const VideoFormat& format) const try {
  const bool is_turned = files_[file].orientation.rotate % 180 != 0;
  return {transform_->options(),
          {clips_[file].crop, 0, clips_[file].flip},
          is_turned ? format.height() : format.width(),
          is_turned ? format.width() : format.height()};
} catch (const Error& error) {
  throw Error(error.code(), files_[file].track->info().name + ": " + error.what());
}

// The same view of the picture as it is stored, which is cropped before it is turned.
View BatchJob::stored_view(size_t file, const VideoFormat& format) const {
  const ClipOptions& clip = clips_[file];
  View view = files_[file].orientation;
  if (clip.crop) {
    double width = format.width();
    double height = format.height();
    if (view.rotate % 180 != 0) std::swap(width, height);
    Corners box = *clip.crop;
    if (view.flip) box = {width - box[2], box[1], width - box[0], box[3]};
    for (int turns = view.rotate / 90 & 3; turns > 0; --turns) {
      box = {box[1], width - box[2], box[3], width - box[0]};
      std::swap(width, height);
    }
    view.crop = box;
  }
  // The transform's own turn comes after the file's mirror, which reverses it.
  if (view.flip) view.rotate -= 2 * (transform_->options()->rotate % 360);
  view.flip = view.flip != clip.flip;
  return view;
}

std::vector<WantedFrame> BatchJob::wanted_frames(size_t file) {
  const TrackInfo& info = files_[file].track->info();
  std::vector<WantedFrame> wanted;
  for (size_t row = file * frames(); row < (file + 1) * frames(); ++row) {
    if (clips_[file].has_times) indices_[row] = index_at(info, indices_[row]);
    if (indices_[row] >= info.length())
      throw no_such_frame(indices_[row], {0, info.length(), true}, info.name);
    wanted.push_back({indices_[row], row});
  }
  return wanted;
}

void BatchJob::start(size_t file, const TrackRef& track, const View& orientation) noexcept try {
  files_[file] = {track, orientation};
  std::vector<WantedFrame> wanted;
  try {
    wanted = wanted_frames(file);
  } catch (const Error& error) {
    return fail(file, error);
  }
  // A crop need not lie within frame 0, if the size changes.
  if (!clips_[file].crop) {
    const Placement first = place(file, track->info().format->video());
    check_bytes(transform_->options(), first, indices_.size());
    if (indices_.empty()) array_for(first, 0, own_stream());
  }
  pool_->decode(track, wanted, weak_from_this());
  count_done(file, 1, nullptr);
} catch (...) {
  fail_batch(current_error());
}

void BatchJob::fail(size_t file, const Error& error) noexcept {
  count_done(file, frames() + 1, &error);
}

CUstream BatchJob::own_stream() const {
  return pool_->gpu() ? pool_->gpu()->copy_stream() : nullptr;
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
  if (array_ == nullptr) {
    allocate(placement, stream);
    sizing_file_ = row / std::max<size_t>(frames(), 1);
  }
  if (placement.width() == width_ && placement.height() == height_) return array_;
  throw Error(Errc::InvalidArgument, "Frame " + std::to_string(indices_[row]) + " of " +
                                         files_[row / frames()].track->info().name + " is " +
                                         size_text(placement.width(), placement.height()) +
                                         ", but one of " + files_[sizing_file_].track->info().name +
                                         " in the same batch is " + size_text(width_, height_) +
                                         ". Give a transform with a width and a height.");
}

void BatchJob::write(size_t row, const FormatRef& format, const Picture& picture, CUstream stream) {
  const size_t file = row / frames();
  const TransformOptions& options = transform_->options();
  const Placement& placement = placements_[row].emplace(place(file, format->video()));
  const TransformInput input{&format->video(), picture, stored_view(file, format->video())};
  TransformPlan plan(options, {&input, 1});
  const uint64_t bytes = picture_bytes(options, placement);
  try {
    plan.set_array({array_for(placement, row, stream) + row * bytes, bytes});
  } catch (const Error& error) {
    // Of two sizes, neither is at fault, and chance decides which of them comes first.
    fail_batch(error);
    throw;
  }
  plan.keep_to_one_thread();
  plan.run(nullptr, pool_->gpu().get(), stream);
}

void BatchJob::finish(size_t row, const Error* error) noexcept {
  count_done(row / frames(), 1, error);
}

void BatchJob::count_done(size_t file, size_t count, const Error* error) noexcept {
  const std::lock_guard lock(mutex_);
  if (error != nullptr) {
    auto& first = survives_bad_files_ && is_fault_of_file(*error) ? file_errors_[file] : error_;
    if (!first) first = *error;
  }
  pending_ -= count;
  if (pending_ == 0 || error_) done_.notify_all();
}

void BatchJob::fail_batch(const Error& error) noexcept {
  const std::lock_guard lock(mutex_);
  if (!error_) error_ = error;
  done_.notify_all();
}

// The memory may hold frames of an earlier batch, which must not pass for this file's.
void BatchJob::clear_file(size_t file) {
  const TransformOptions& options = transform_->options();
  if (array_ == nullptr) allocate({options, {}, 1, 1}, own_stream());
  std::fill_n(&placements_[file * frames()], frames(), std::nullopt);
  const uint64_t bytes =
      frames() * width_ * height_ * options.format().channels * options.sample_bytes();
  std::byte* const start = array_ + file * bytes;
  if (!pool_->gpu()) return static_cast<void>(std::memset(start, 0, bytes));
  const Gpu::Scope scope(*pool_->gpu());
  check_cuda(driver().cuMemsetD8Async(device_pointer(start), 0, bytes, own_stream()),
             "cuMemsetD8Async");
  check_cuda(driver().cuStreamSynchronize(own_stream()), "cuStreamSynchronize");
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
  if (array_ != nullptr && !batch_)
    throw Error(Errc::InvalidArgument, "The batch has been taken already.");
  for (size_t file = 0; file < files_.size(); ++file) {
    if (file_errors_[file]) clear_file(file);
  }
  batch_->set_placements(std::move(placements_));
  return std::move(batch_);
}

}  // namespace cudaipc
