#include "batch/batch_maker.hpp"

#include <algorithm>

namespace cudaipc {
namespace {

uint64_t frame_bytes_of(const std::vector<Frame>& frames) {
  const VideoFormat& format = frames.front().format()->video();
  return uint64_t{format.rows(0)} * format.row_bytes(0);
}

bool is_on_gpu(const Frame& frame) {
  return frame.picture().on_gpu;
}

// What the GPU needs until it has filled a batch.
struct InFlight {
  std::vector<Frame> frames;
  std::shared_ptr<Slot> slot;
  std::shared_ptr<CopyKernels> kernels;
};

}  // namespace

std::unique_ptr<Batch> BatchMaker::make(std::vector<Frame>& frames, uint32_t streams) {
  const auto on_gpu = std::ranges::find_if(frames, is_on_gpu);
  const auto gpu = on_gpu != frames.end() ? on_gpu->region().gpu() : nullptr;
  if (gpu && !kernels_) kernels_ = CopyKernels::load(gpu, warnings_);
  return fill(memory_.acquire(gpu, frames.size() * frame_bytes_of(frames)), frames, streams);
}

std::unique_ptr<Batch> BatchMaker::make_if_quick(std::vector<Frame>& frames, uint32_t streams) {
  if (!kernels_ || !std::ranges::all_of(frames, is_on_gpu)) return nullptr;
  auto slot = memory_.reuse(frames.front().region().gpu(), frames.size() * frame_bytes_of(frames));
  return slot ? fill(std::move(slot), frames, streams) : nullptr;
}

std::unique_ptr<Batch> BatchMaker::fill(std::shared_ptr<Slot> slot, std::vector<Frame>& frames,
                                        uint32_t streams) {
  memory_.tick();
  const std::shared_ptr<Gpu> gpu = slot->region()->gpu();
  const VideoFormat& format = frames.front().format()->video();
  const cudaipc_batch_info info{
      .streams = streams,
      .frames = static_cast<uint32_t>(frames.size() / streams),
      .rows = format.rows(0),
      .columns = format.columns(0),
      .channels = format.pixels().planes[0].channels,
      .sample_bytes = format.pixels().planes[0].sample_bytes,
      .device = gpu ? gpu->device() : CUDAIPC_HOST,
      .context = gpu ? gpu->context() : nullptr,
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it ends with a NUL.
      .format = format.pixels().name.data()};
  auto batch = std::make_unique<Batch>(info, std::move(slot));
  if (!gpu) {
    queue_copies(frames, *batch->slot(), nullptr);
    frames.clear();
    return batch;
  }

  const Gpu::Scope scope(*gpu);
  CUstream stream = gpu->copy_stream();
  const auto in_flight = std::make_shared<InFlight>(std::move(frames), batch->slot(), *kernels_);
  const auto keep_until_copied = [&] {
    PendingWork copies(gpu);
    copies.add_at_release(stream);
    copies.keep_alive(in_flight);
  };
  try {
    queue_copies(in_flight->frames, *batch->slot(), stream);
    batch->set_filled_after(stream);
  } catch (...) {
    keep_until_copied();
    throw;
  }
  keep_until_copied();
  return batch;
}

void BatchMaker::queue_copies(const std::vector<Frame>& frames, const Slot& slot,
                              CUstream stream) const {
  const Gpu* gpu = slot.region()->gpu().get();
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
    (*kernels_)->gather(pictures, format.rows(0), format.row_bytes(0), slot.data(), stream);
    return;
  }
  Picture to{slot.data(), gpu != nullptr, format.compact_layout()};
  for (const Frame& frame : frames) {
    queue_copy(format, frame.picture(), to, gpu, stream);
    to.base += frame_bytes;
  }
}

}  // namespace cudaipc
