#include "cuda/fence.hpp"

#include <atomic>
#include <utility>

#include "base/log.hpp"
#include "cuda/driver.hpp"

namespace cudaipc {

Fence& Fence::operator=(Fence&& other) noexcept {
  if (this != &other) {
    clear();
    marks_ = std::exchange(other.marks_, {});
  }
  return *this;
}

void Fence::add_stream(const std::shared_ptr<Gpu>& gpu, CUstream stream,
                       Clock::duration spin_time) {
  const Gpu::Scope scope(*gpu);
  // An event is GPU work too, and makes the GPU switch to this process to run it.
  const Deadline deadline = Clock::now() + spin_time;
  do {
    if (driver().cuStreamQuery(stream) == CUDA_SUCCESS) return;
  } while (Clock::now() < deadline);
  CUresult result = driver().cuEventRecord(add_event(gpu), stream);
  // An event can be recorded only on a stream of its own context.
  if (CUcontext context = nullptr; result != CUDA_SUCCESS &&
                                   driver().cuStreamGetCtx(stream, &context) == CUDA_SUCCESS &&
                                   context != gpu->context()) {
    const std::shared_ptr<Gpu> other = Gpu::adopt(context);
    const Gpu::Scope others_scope(*other);
    result = driver().cuEventRecord(add_event(other), stream);
  }
  check_cuda(result, "cuEventRecord");
}

void Fence::add_blocking_streams(const std::shared_ptr<Gpu>& gpu) {
  const Gpu::Scope scope(*gpu);
  // Work on the legacy default stream waits for them all. Nothing promises that of a query, which
  // also never succeeds in a busy context.
  check_cuda(driver().cuEventRecord(add_event(gpu), CU_STREAM_LEGACY), "cuEventRecord");
}

void Fence::add_context(const std::shared_ptr<Gpu>& gpu) {
  const Gpu::Scope scope(*gpu);
  const CUresult result = driver().record_context_event(gpu->context(), add_event(gpu));
  if (result == CUDA_SUCCESS) return;
  static std::atomic<bool> has_logged{false};
  if (log_is_on(LogCategory::Cuda, LogLevel::Warning) && !has_logged.exchange(true)) {
    CUDAIPC_LOG(Cuda, Warning,
                "cuCtxRecordEvent, which needs driver 555, gave " + result_name(result) +
                    ". So releasing a frame makes the context's streams wait for each other.");
  }
  gpu->return_event(marks_.back().event);
  marks_.pop_back();
  add_blocking_streams(gpu);
}

CUevent Fence::add_event(const std::shared_ptr<Gpu>& gpu) {
  marks_.reserve(marks_.size() + 1);
  marks_.push_back({gpu, gpu->borrow_event()});
  return marks_.back().event;
}

bool Fence::has_passed() {
  for (; !marks_.empty(); marks_.pop_back()) {
    const auto& [gpu, event] = marks_.back();
    const Gpu::Scope scope(*gpu);
    const CUresult result = driver().cuEventQuery(event);
    if (result == CUDA_ERROR_NOT_READY) return false;
    // Whoever hears of the failure reuses the memory, so nothing may still be running.
    if (result != CUDA_SUCCESS) driver().cuCtxSynchronize();
    check_cuda(result, "cuEventQuery");
    gpu->return_event(event);
  }
  return true;
}

void Fence::clear() noexcept {
  for (const auto& [gpu, event] : marks_) gpu->return_event(event);
  marks_.clear();
}

}  // namespace cudaipc
