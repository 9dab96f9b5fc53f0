#include "batch/batch.hpp"

#include <exception>
#include <string>

#include "base/error.hpp"
#include "cuda/driver.hpp"

namespace cudaipc {

Batch::Batch(const cudaipc_batch_info& info, bool has_frame_axis,
             std::shared_ptr<BatchMemory> memory, std::shared_ptr<Region> block)
    : info_(info), memory_(std::move(memory)), block_(std::move(block)), work_(memory_->gpu()) {
  const std::shared_ptr<Gpu>& gpu = memory_->gpu();
  info_.device = gpu ? gpu->device() : CUDAIPC_HOST;
  info_.context = gpu ? gpu->context() : nullptr;
  const auto add_axis = [this](uint32_t size) { info_.shape[info_.dimensions++] = size; };
  add_axis(info.streams);
  if (has_frame_axis) add_axis(info.frames);
  if (info.layout == CUDAIPC_LAYOUT_CHW) add_axis(info.channels);
  add_axis(info.rows);
  add_axis(info.columns);
  if (info.layout == CUDAIPC_LAYOUT_HWC) add_axis(info.channels);
}

Batch::~Batch() {
  if (!work_.on_all_streams()) {
    memory_->give_back(std::move(block_), work_.take_fence());
    return;
  }
  work_.keep_alive({nullptr, [memory = memory_, block = std::move(block_)](void*) mutable {
                      memory->give_back(std::move(block), {});
                    }});
}

void Batch::fill(CUstream stream, const std::function<void(std::byte*)>& queue,
                 const OnQueued& on_queued) {
  const std::shared_ptr<Gpu>& gpu = memory_->gpu();
  if (!gpu) return queue(block_->base());
  const Gpu::Scope scope(*gpu);
  std::exception_ptr failure;
  try {
    queue(block_->base());
  } catch (...) {
    failure = std::current_exception();
  }
  try {
    filled_.record(gpu, stream);
  } catch (...) {
    // With no fence, neither the block nor the sources may be let go while the work runs.
    driver().cuStreamSynchronize(stream);
    throw;
  }
  work_.add(filled_);
  on_queued(filled_);
  if (failure) std::rethrow_exception(failure);
}

std::byte* Batch::data(cudaipc_stream stream) const {
  if (!is_real_stream(stream)) {
    filled_.wait();
  } else if (const std::shared_ptr<Gpu>& gpu = memory_->gpu()) {
    filled_.order_before(*gpu, stream);
  }
  return array_;
}

void Batch::set_placements(std::vector<std::optional<Placement>> placements) {
  placements_ = std::move(placements);
}

cudaipc_placement Batch::placement(size_t row) const {
  const size_t rows = size_t{info_.streams} * info_.frames;
  if (row >= rows) {
    throw Error(Errc::InvalidArgument, "There is no row " + std::to_string(row) +
                                           " in a batch of " + std::to_string(rows) + ".");
  }
  if (placements_.empty()) {
    return {0, {1, 1}, {0, 0}, {0, 0, 1.0 * info_.columns, 1.0 * info_.rows}};
  }
  if (const auto& placement = placements_[row]) return placement->describe();
  throw Error(Errc::InvalidArgument,
              "Row " + std::to_string(row) + " has no frame. Skip the rows that are not valid.");
}

}  // namespace cudaipc
