#include "batch/store_batch.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/option_checks.hpp"
#include "batch/batch_maker.hpp"

namespace cudaipc {
namespace {

// Their round trips overlap. More would not be lent, by default.
constexpr size_t kPrefetchedFrames = 8;

// Planes of one shape, as RGBP has, become an axis of channels.
cudaipc_batch_info describe(const VideoFormat& format, uint32_t count) {
  cudaipc_batch_info info = describe_copies(format);
  info.streams = count;
  info.frames = 1;
  const PixelFormat& pixels = format.pixels();
  if (pixels.plane_count == 1) return info;
  if (pixels.components.is_yuv) {
    throw Error(Errc::InvalidArgument,
                std::string(pixels.name) +
                    " is not one array. Give its frames to a transform, or serve them as RGB.");
  }
  info.channels = pixels.plane_count;
  info.layout = CUDAIPC_LAYOUT_CHW;
  return info;
}

}  // namespace

BatchingStore::~BatchingStore() {
  if (memory_) memory_->close();
}

std::shared_ptr<BatchMemory> BatchingStore::memory_on(const std::shared_ptr<Gpu>& gpu) {
  const std::lock_guard lock(mutex_);
  if (!memory_) memory_ = std::make_shared<BatchMemory>(gpu);
  return memory_;
}

StoreBatch::StoreBatch(std::shared_ptr<BatchingStore> source, std::vector<uint64_t> indices)
    : source_(std::move(source)), indices_(std::move(indices)) {
  check_range("The number of frames in a batch", std::ssize(indices_), 0, limits::kTransformRows);
}

std::unique_ptr<Batch> StoreBatch::get(Deadline deadline) {
  Store& store = source_->store();
  if (indices_.empty() && !format_) {
    // Even an empty batch has a shape and a device.
    const Frame any = store.get(store.range().first, deadline);
    if (!any) return nullptr;
    allocate(any);
  }
  while (next_ < indices_.size()) {
    if (!pin_ && !pin(deadline)) return nullptr;
    const size_t count = std::min(kPrefetchedFrames, indices_.size() - next_);
    prefetch_ = store.request(std::span(indices_).subspan(next_, count));
    Frame frame = store.get(indices_[next_], deadline);
    if (!frame) return nullptr;
    add(std::move(frame));
    if (++next_ < indices_.size() && Clock::now() >= deadline) return nullptr;
  }
  prefetch_.reset();
  pin_.reset();
  if (!batch_) throw Error(Errc::InvalidArgument, "The batch has been taken already.");
  (void)batch_->data(CUDAIPC_NO_STREAM);
  return std::move(batch_);
}

bool StoreBatch::pin(Deadline deadline) {
  const auto [least, most] = std::ranges::minmax(indices_);
  try {
    pin_ = source_->store().pin({least, std::min(most, kNone - 2) + 1}, deadline);
  } catch (const Error& error) {
    // A producer of version 1.0.0 is read without one. Any other refusal comes again.
    if (error.code() != Errc::Refused) throw;
    pin_.emplace();
  }
  return pin_.has_value();
}

void StoreBatch::allocate(const Frame& first) {
  const VideoFormat& format = first.format()->video();
  const cudaipc_batch_info info = describe(format, static_cast<uint32_t>(indices_.size()));
  const uint64_t bytes = format.compact_layout().size * indices_.size();
  if (bytes > limits::kBatchBytes) {
    throw Error(Errc::InvalidArgument, "A batch of " + byte_count_text(bytes) +
                                           " is past the limit of " +
                                           byte_count_text(limits::kBatchBytes) + ". Split it.");
  }
  gpu_ = first.region().gpu();
  const std::shared_ptr<BatchMemory> memory = source_->memory_on(gpu_);
  auto block = memory->acquire(bytes, gpu_ ? gpu_->copy_stream() : nullptr);
  batch_ = std::make_unique<Batch>(info, false, memory, std::move(block));
  format_ = first.format();
}

void StoreBatch::add(Frame frame) {
  if (!batch_) allocate(frame);
  const VideoFormat& format = frame.format()->video();
  require_same_shape(frame, format_->video(), "give the frames to a transform that has a size");
  const Layout layout = format.compact_layout();
  CUstream stream = gpu_ ? gpu_->copy_stream() : nullptr;
  const auto copy = [&](std::byte* array) {
    const Picture row{array + next_ * layout.size, gpu_ != nullptr, layout};
    queue_copy(format, frame.picture(), row, gpu_.get(), stream);
  };
  batch_->fill(stream, copy, [&](const Fence& has_read) { frame.release(has_read); });
}

}  // namespace cudaipc
