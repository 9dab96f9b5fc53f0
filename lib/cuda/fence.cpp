#include "cuda/fence.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/log.hpp"
#include "cuda/driver.hpp"

namespace cudaipc {

// An event on loan from its Gpu. The fences that wait for it own it together.
struct Fence::Event {
  explicit Event(std::shared_ptr<Gpu> lender)
      : gpu(std::move(lender)), handle(gpu->borrow_event()) {}
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { gpu->return_event(handle); }

  [[nodiscard]] CUresult query() const {
    if (has_passed) return CUDA_SUCCESS;
    const Gpu::Scope scope(*gpu);
    const CUresult result = driver().cuEventQuery(handle);
    has_passed = result == CUDA_SUCCESS;
    return result;
  }

  std::shared_ptr<Gpu> gpu;
  CUevent handle;
  // Every frame of a batch shares one event, and only the first to ask needs the driver.
  mutable std::atomic<bool> has_passed{false};
};

template <typename Record>
CUresult Fence::add_event(const std::shared_ptr<Gpu>& gpu, const Record& record) {
  const Gpu::Scope scope(*gpu);
  auto event = std::make_shared<const Event>(gpu);
  const CUresult result = record(event->handle);
  if (result == CUDA_SUCCESS) events_.push_back(std::move(event));
  return result;
}

void Fence::add_stream(const std::shared_ptr<Gpu>& gpu, CUstream stream,
                       Clock::duration spin_time) {
  const Gpu::Scope scope(*gpu);
  // An event is GPU work too, and makes the GPU switch to this process to run it.
  const Deadline deadline = Clock::now() + spin_time;
  do {
    if (driver().cuStreamQuery(stream) == CUDA_SUCCESS) return;
  } while (Clock::now() < deadline);
  const auto on_stream = [stream](CUevent event) { return driver().cuEventRecord(event, stream); };
  CUresult result = add_event(gpu, on_stream);
  // An event can be recorded only on a stream of its own context.
  if (CUcontext context = nullptr; result != CUDA_SUCCESS &&
                                   driver().cuStreamGetCtx(stream, &context) == CUDA_SUCCESS &&
                                   context != gpu->context()) {
    result = add_event(Gpu::adopt(context), on_stream);
  }
  check_cuda(result, "cuEventRecord");
}

void Fence::record(const std::shared_ptr<Gpu>& gpu, CUstream stream) {
  check_cuda(
      add_event(gpu, [stream](CUevent event) { return driver().cuEventRecord(event, stream); }),
      "cuEventRecord");
}

void Fence::add_blocking_streams(const std::shared_ptr<Gpu>& gpu) {
  // Work on the legacy default stream waits for them all. Nothing promises that of a query, which
  // also never succeeds in a busy context.
  record(gpu, CU_STREAM_LEGACY);
}

void Fence::add_context(const std::shared_ptr<Gpu>& gpu) {
  const CUresult result = add_event(
      gpu, [&](CUevent event) { return driver().record_context_event(gpu->context(), event); });
  if (result == CUDA_SUCCESS) return;
  static std::atomic<bool> has_logged{false};
  if (log_is_on(LogCategory::Cuda, LogLevel::Warning) && !has_logged.exchange(true)) {
    CUDAIPC_LOG(Cuda, Warning,
                "cuCtxRecordEvent, which needs driver 555, gave " + result_name(result) +
                    ". So releasing a frame makes the context's streams wait for each other.");
  }
  add_blocking_streams(gpu);
}

void Fence::add(const Fence& other) {
  // A frame that is held for long may be read any number of times. The oldest events pass first.
  constexpr size_t kEventsBeforePruning = 16;
  if (events_.size() >= kEventsBeforePruning && events_.size() == events_.capacity()) {
    const auto is_pending = [](const auto& event) { return event->query() != CUDA_SUCCESS; };
    events_.erase(events_.begin(), std::ranges::find_if(events_, is_pending));
  }
  events_.insert(events_.end(), other.events_.begin(), other.events_.end());
}

bool Fence::has_passed() {
  for (; !events_.empty(); events_.pop_back()) {
    const CUresult result = events_.back()->query();
    if (result == CUDA_ERROR_NOT_READY) return false;
    if (result == CUDA_SUCCESS) continue;
    // Whoever hears of the failure reuses the memory, so nothing may still be running.
    const Gpu::Scope scope(*events_.back()->gpu);
    driver().cuCtxSynchronize();
    check_cuda(result, "cuEventQuery");
  }
  return true;
}

void Fence::wait() const {
  for (const auto& event : events_) {
    const Gpu::Scope scope(*event->gpu);
    check_cuda(driver().cuEventSynchronize(event->handle), "cuEventSynchronize");
  }
}

void Fence::order_before(const Gpu& gpu, CUstream stream) const {
  for (const auto& event : events_) {
    if (event->has_passed) continue;
    const Gpu::Scope scope(gpu);
    check_cuda(driver().cuStreamWaitEvent(stream, event->handle, 0), "cuStreamWaitEvent");
  }
}

}  // namespace cudaipc
