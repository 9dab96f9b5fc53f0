#include "batch/batch.hpp"

#include "cuda/driver.hpp"

namespace cudaipc {

Batch::Batch(const cudaipc_batch_info& info, std::shared_ptr<Slot> slot)
    : info_(info), slot_(std::move(slot)), work_(slot_->region()->gpu()) {}

Batch::~Batch() {
  work_.keep_alive(slot_);
  if (filled_ != nullptr) work_.gpu()->return_event(filled_);
}

void Batch::set_filled_after(CUstream stream) {
  filled_ = work_.gpu()->borrow_event();
  check_cuda(driver().cuEventRecord(filled_, stream), "cuEventRecord");
}

std::byte* Batch::data(cudaipc_stream stream) {
  if (filled_ != nullptr) {
    const Gpu::Scope scope(*work_.gpu());
    if (is_real_stream(stream)) {
      check_cuda(driver().cuStreamWaitEvent(stream, filled_, 0), "cuStreamWaitEvent");
    } else {
      check_cuda(driver().cuEventSynchronize(filled_), "cuEventSynchronize");
    }
  }
  return slot_->data();
}

}  // namespace cudaipc
