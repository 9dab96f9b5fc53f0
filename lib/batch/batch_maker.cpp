#include "batch/batch_maker.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "preprocess/source.hpp"

namespace cudaipc {
namespace {

uint64_t frame_bytes_of(const std::vector<Frame>& frames) {
  const VideoFormat& format = frames.front().format()->video();
  return uint64_t{format.rows(0)} * format.row_bytes(0);
}

bool is_on_gpu(const Frame& frame) {
  return frame.picture().on_gpu;
}

std::string size_text(const VideoFormat& format) {
  return std::to_string(format.width()) + "x" + std::to_string(format.height()) + " " +
         std::string(format.pixels().name);
}

cudaipc_batch_info describe(const std::vector<Frame>& frames, uint32_t streams) {
  cudaipc_batch_info info = describe_copies(frames.front().format()->video());
  info.streams = streams;
  info.frames = static_cast<uint32_t>(frames.size() / streams);
  return info;
}

}  // namespace

cudaipc_batch_info describe_copies(const VideoFormat& format) {
  cudaipc_batch_info info{};
  info.rows = format.rows(0);
  info.columns = format.columns(0);
  info.channels = format.pixels().planes[0].channels;
  info.sample_bytes = format.pixels().planes[0].sample_bytes;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it ends with a NUL.
  info.format = format.pixels().name.data();
  info.dtype = info.sample_bytes == 1   ? CUDAIPC_DTYPE_UINT8
               : info.sample_bytes == 2 ? CUDAIPC_DTYPE_UINT16
                                        : CUDAIPC_DTYPE_UINT32;
  info.layout = CUDAIPC_LAYOUT_HWC;
  return info;
}

void require_same_shape(const Frame& frame, const VideoFormat& first, const char* remedy) {
  const VideoFormat& format = frame.format()->video();
  if (&format.pixels() == &first.pixels() && format.width() == first.width() &&
      format.height() == first.height()) {
    return;
  }
  throw Error(Errc::InvalidArgument, "Frame " + std::to_string(frame.info().index) + " is " +
                                         size_text(format) + ", but the batch starts with " +
                                         size_text(first) + ": " + remedy);
}

BatchMaker::~BatchMaker() {
  if (memory_) memory_->close();
}

void BatchMaker::check(const Frame& frame, const Frame& first) const {
  const VideoFormat& format = frame.format()->video();
  if (transform_) {
    describe_source(format, frame.picture());
    return;
  }
  if (format.pixels().plane_count != 1) {
    throw Error(Errc::InvalidArgument,
                std::string(format.pixels().name) +
                    " has several planes, and a batch holds one: give the reader a transform, or "
                    "convert it to RGB in the producer");
  }
  require_same_shape(frame, first.format()->video(),
                     "give the reader a transform, or scale them to one size and format");
}

std::unique_ptr<Batch> BatchMaker::make(std::vector<Frame>& frames, uint32_t streams) {
  if (transform_) return transform_->consume(std::exchange(frames, {}), streams);
  const auto on_gpu = std::ranges::find_if(frames, is_on_gpu);
  const auto gpu = on_gpu != frames.end() ? on_gpu->region().gpu() : nullptr;
  if (gpu && !kernels_) kernels_ = CopyKernels::load(gpu, warnings_);
  if (!memory_ || !gpu != !memory_->gpu()) {
    if (memory_) memory_->close();
    stream_ = gpu ? gpu->copy_stream() : nullptr;
    memory_ = std::make_shared<BatchMemory>(gpu);
  }
  return fill(memory_->acquire(frames.size() * frame_bytes_of(frames), stream_), frames, streams);
}

std::unique_ptr<Batch> BatchMaker::make_if_quick(std::vector<Frame>& frames, uint32_t streams) {
  if (!memory_ || !memory_->gpu() || !std::ranges::all_of(frames, is_on_gpu)) return nullptr;
  auto block = memory_->reuse(frames.size() * frame_bytes_of(frames), stream_);
  return block ? fill(std::move(block), frames, streams) : nullptr;
}

std::unique_ptr<Batch> BatchMaker::fill(std::shared_ptr<Region> block, std::vector<Frame>& frames,
                                        uint32_t streams) {
  auto batch = std::make_unique<Batch>(describe(frames, streams), true, memory_, std::move(block));
  const auto in_flight = std::make_shared<std::vector<Frame>>(std::move(frames));
  batch->fill(
      stream_, [&](std::byte* array) { queue_copies(*in_flight, array); },
      [&](const Fence& has_read) { keep_until_passed(has_read, in_flight); });
  return batch;
}

void BatchMaker::queue_copies(const std::vector<Frame>& frames, std::byte* array) const {
  const Gpu* gpu = memory_->gpu().get();
  const VideoFormat& format = frames.front().format()->video();
  const uint64_t frame_bytes = frame_bytes_of(frames);
  const auto kernel_can_read = [](const Frame& frame) {
    return is_on_gpu(frame) && !frame.region().copy_only();
  };
  if (kernels_ && *kernels_ && frame_bytes < CopyKernels::kMaxFrameBytes &&
      std::ranges::all_of(frames, kernel_can_read)) {
    std::vector<Picture> pictures;
    pictures.reserve(frames.size());
    for (const Frame& frame : frames) pictures.push_back(frame.picture());
    (*kernels_)->gather(pictures, format.rows(0), format.row_bytes(0), array, stream_);
    return;
  }
  Picture to{array, gpu != nullptr, format.compact_layout()};
  for (const Frame& frame : frames) {
    queue_copy(format, frame.picture(), to, gpu, stream_);
    to.base += frame_bytes;
  }
}

}  // namespace cudaipc
