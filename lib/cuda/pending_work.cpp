#include "cuda/pending_work.hpp"

#include <map>
#include <thread>

#include "base/log.hpp"
#include "base/process.hpp"
#include "base/time_limits.hpp"
#include "base/work_queue.hpp"
#include "cuda/driver.hpp"
#include "cuda/fence_queue.hpp"

namespace cudaipc {
namespace {

FenceQueue& fence_queue() {
  struct Holder {
    std::shared_ptr<FenceQueue> queue = std::make_shared<FenceQueue>(FenceQueue::Pace::Sleep);
  };
  return *per_process<Holder>().queue;
}

// Keeps memory until its whole context has caught up. One wait serves all the memory that arrived
// during the wait before it, so a GPU that is never idle builds up no backlog. The process
// owns it, and any thread may add to it.
class ContextWaiter {
 public:
  void add(const std::shared_ptr<Gpu>& gpu, std::shared_ptr<void> memory) {
    const std::lock_guard lock(mutex_);
    if (waiting_.empty()) run_context_wait([this] { wait_and_drop(); });
    waiting_[gpu].push_back(std::move(memory));
  }

 private:
  using Waiting = std::map<std::shared_ptr<Gpu>, std::vector<std::shared_ptr<void>>>;

  void wait_and_drop() {
    Waiting due;
    {
      const std::lock_guard lock(mutex_);
      due.swap(waiting_);
    }
    for (auto& [gpu, memory] : due) {
      if (!is_refused(*gpu)) continue;
      // A capture may never end, so the next try comes after the thread's other tasks.
      std::this_thread::sleep_for(time_limits::kContextWaitRetry);
      for (auto& kept : memory) add(gpu, std::move(kept));
    }
  }

  // Waits for the context, which the driver refuses while a thread captures a graph in it. After
  // any other failure the context runs no more work.
  static bool is_refused(const Gpu& gpu) {
    const Gpu::Scope scope(gpu, std::nothrow);
    const CUresult result = scope ? driver().cuCtxSynchronize() : CUDA_SUCCESS;
    return result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
           result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  }

  std::mutex mutex_;
  Waiting waiting_;
};

// A leak is better than a frame that changes under its reader.
void leak(std::shared_ptr<const void> memory, const std::exception& cause) noexcept {
  CUDAIPC_LOG(
      Cuda, Error,
      std::string("Memory is leaked, as the work on it cannot be awaited. ") + cause.what());
  abandon(std::move(memory));
}

}  // namespace

void PendingWork::add(cudaipc_stream stream) {
  if (!gpu_) return;
  if (is_real_stream(stream)) fence_.add_stream(gpu_, stream);
  if (stream == CUDAIPC_ALL_STREAMS) on_all_streams_ = true;
}

void PendingWork::add_at_release(cudaipc_stream stream) noexcept {
  try {
    if (!process_is_exiting()) add(stream);
  } catch (const std::exception& error) {
    CUDAIPC_LOG(
        Cuda, Warning,
        std::string("A release waits for the whole context, as its stream cannot be used. ") +
            error.what());
    on_all_streams_ = true;
  }
}

Fence PendingWork::take_fence() {
  if (on_all_streams_) {
    const Gpu::Scope scope(*gpu_);
    check_cuda(driver().cuCtxSynchronize(), "cuCtxSynchronize");
    on_all_streams_ = false;
  }
  return std::exchange(fence_, {});
}

void PendingWork::finish() {
  Fence fence = take_fence();
  while (!fence.has_passed()) std::this_thread::sleep_for(time_limits::kFenceBlockingPoll);
}

void PendingWork::order_before(CUstream stream) {
  if (!gpu_) return;
  fence_ = take_fence();
  fence_.order_before(*gpu_, stream);
}

void PendingWork::keep_alive(std::shared_ptr<void> memory) noexcept {
  try {
    if (on_all_streams_) per_process<ContextWaiter>().add(gpu_, memory);
  } catch (const std::exception& error) {
    return leak(std::move(memory), error);
  }
  // The fence counts too, because it may stand behind a stream of another context.
  keep_until_passed(std::move(fence_), std::move(memory));
}

void keep_until_passed(Fence fence, std::shared_ptr<const void> memory) noexcept {
  try {
    if (!fence.empty()) fence_queue().add(std::move(fence), [memory](const Error*) {});
  } catch (const std::exception& error) {
    leak(std::move(memory), error);
  }
}

void collect_finished_work() noexcept {
  fence_queue().poll();
}

}  // namespace cudaipc
