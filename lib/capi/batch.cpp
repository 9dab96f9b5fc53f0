#include "capi/batch.hpp"

#include "capi/frame.hpp"
#include "cuda/driver.hpp"

namespace cudaipc::capi {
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

std::unique_ptr<cudaipc_batch> BatchMaker::make(std::vector<Frame>& frames, uint32_t streams) {
  const auto on_gpu = std::ranges::find_if(frames, is_on_gpu);
  const auto gpu = on_gpu != frames.end() ? on_gpu->region().gpu() : nullptr;
  if (gpu && !kernels_) kernels_ = CopyKernels::load(gpu, warnings_);
  return fill(memory_.acquire(gpu, frames.size() * frame_bytes_of(frames)), frames, streams);
}

std::unique_ptr<cudaipc_batch> BatchMaker::make_at_once(std::vector<Frame>& frames,
                                                        uint32_t streams) {
  if (!kernels_ || !std::ranges::all_of(frames, is_on_gpu)) return nullptr;
  auto slot = memory_.reuse(frames.front().region().gpu(), frames.size() * frame_bytes_of(frames));
  return slot ? fill(std::move(slot), frames, streams) : nullptr;
}

std::unique_ptr<cudaipc_batch> BatchMaker::fill(std::shared_ptr<Slot> slot,
                                                std::vector<Frame>& frames, uint32_t streams) {
  memory_.tick();
  const std::shared_ptr<Gpu> gpu = slot->region()->gpu();
  const VideoFormat& format = frames.front().format()->video();
  auto batch = std::make_unique<cudaipc_batch>();
  batch->info = {.streams = streams,
                 .frames = static_cast<uint32_t>(frames.size() / streams),
                 .rows = format.rows(0),
                 .columns = format.columns(0),
                 .channels = format.pixels().planes[0].channels,
                 .sample_bytes = format.pixels().planes[0].sample_bytes,
                 .device = gpu ? gpu->device() : CUDAIPC_HOST,
                 .context = gpu ? gpu->context() : nullptr,
                 .format = name_of(format)};
  batch->slot = std::move(slot);
  batch->work = PendingWork(gpu);
  if (!gpu) {
    queue_copies(frames, *batch->slot, nullptr);
    frames.clear();
    return batch;
  }

  const Gpu::Scope scope(*gpu);
  CUstream stream = gpu->copy_stream();
  const auto in_flight = std::make_shared<InFlight>(std::move(frames), batch->slot, *kernels_);
  const auto keep_until_copied = [&] {
    PendingWork copies(gpu);
    copies.add_at_release(stream);
    copies.keep_alive(in_flight);
  };
  try {
    queue_copies(in_flight->frames, *batch->slot, stream);
    batch->filled = gpu->borrow_event();
    check_cuda(driver().cuEventRecord(batch->filled, stream), "cuEventRecord");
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

}  // namespace cudaipc::capi

using namespace cudaipc;
using namespace cudaipc::capi;

cudaipc_batch::~cudaipc_batch() {
  if (filled != nullptr) slot->region()->gpu()->return_event(filled);
}

const cudaipc_batch_info* cudaipc_batch_get_info(const cudaipc_batch* batch) {
  return batch != nullptr ? &batch->info : nullptr;
}

cudaipc_status cudaipc_batch_get_data(cudaipc_batch* batch, cudaipc_stream stream, void** data) {
  return guarded([&] {
    auto& result = result_at(data);
    if (usable(batch).filled != nullptr) {
      const Gpu::Scope scope(*batch->work.gpu());
      if (is_real(stream)) {
        check_cuda(driver().cuStreamWaitEvent(stream, batch->filled, 0), "cuStreamWaitEvent");
      } else {
        check_cuda(driver().cuEventSynchronize(batch->filled), "cuEventSynchronize");
      }
    }
    result = batch->slot->data();
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_used_on(cudaipc_batch* batch, cudaipc_stream stream) {
  return guarded([&] {
    usable(batch).work.add(stream);
    return CUDAIPC_OK;
  });
}

void cudaipc_batch_release(cudaipc_batch* batch, cudaipc_stream stream) {
  if (batch == nullptr || batch->stamp.inherited()) return;
  const std::unique_ptr<cudaipc_batch> owned(batch);
  batch->work.add_at_release(stream);
  batch->work.keep_alive(batch->slot);
}
