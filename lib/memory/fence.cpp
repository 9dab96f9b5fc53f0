#include "memory/fence.hpp"

#include "memory/driver.hpp"

namespace cudaipc {

Fence& Fence::operator=(Fence&& other) noexcept {
  if (this != &other) {
    clear();
    gpu_ = std::move(other.gpu_);
    events_ = std::move(other.events_);
    other.events_.clear();
  }
  return *this;
}

void Fence::add_stream(const std::shared_ptr<Gpu>& gpu, CUstream stream, Clock::duration patience) {
  const Gpu::Scope scope(*gpu);
  // An event is GPU work too, and makes the GPU switch to this process to run it.
  const Deadline deadline = Clock::now() + patience;
  do {
    if (driver().cuStreamQuery(stream) == CUDA_SUCCESS) return;
  } while (Clock::now() < deadline);
  record(gpu, stream);
}

void Fence::add_blocking_streams(const std::shared_ptr<Gpu>& gpu) {
  const Gpu::Scope scope(*gpu);
  // Work on the legacy default stream waits for them all. Nothing promises that of a query.
  record(gpu, CU_STREAM_LEGACY);
}

void Fence::record(const std::shared_ptr<Gpu>& gpu, CUstream stream) {
  gpu_ = gpu;
  events_.reserve(events_.size() + 1);
  events_.push_back(gpu->borrow_event());
  check_cuda(driver().cuEventRecord(events_.back(), stream), "cuEventRecord");
}

bool Fence::has_passed() {
  if (events_.empty()) return true;
  const Gpu::Scope scope(*gpu_);
  for (; !events_.empty(); events_.pop_back()) {
    const CUresult result = driver().cuEventQuery(events_.back());
    if (result == CUDA_ERROR_NOT_READY) return false;
    // Whoever hears of the failure reuses the memory, so nothing may still be running.
    if (result != CUDA_SUCCESS) driver().cuCtxSynchronize();
    check_cuda(result, "cuEventQuery");
    gpu_->return_event(events_.back());
  }
  return true;
}

void Fence::clear() noexcept {
  for (CUevent event : events_) gpu_->return_event(event);
  events_.clear();
}

}  // namespace cudaipc
