#pragma once

#include <cuda.h>

#include <memory>
#include <vector>

#include "base/export.hpp"
#include "base/time.hpp"
#include "cuda/gpu.hpp"

namespace cudaipc {

// A point in this process's GPU work. It never crosses to another process, where a peer's death
// would leave it unsignalled for ever. A default Fence has passed. Whoever waits for the work owns
// it, and one thread at a time calls it.
class CUDAIPC_EXPORT Fence {
 public:
  Fence() = default;
  Fence(Fence&& other) noexcept = default;
  Fence& operator=(Fence&& other) noexcept;
  ~Fence() { clear(); }

  // Also waits for what is now queued on `stream`. An idle stream costs no GPU work.
  // A busy one is first polled for `spin_time`. `gpu` says whose default stream is meant; any
  // other stream may belong to another context.
  void add_stream(const std::shared_ptr<Gpu>& gpu, CUstream stream, Clock::duration spin_time = {});
  // Also waits for what is now queued on any stream made without CU_STREAM_NON_BLOCKING. Later work
  // on each of those streams waits for it too.
  void add_blocking_streams(const std::shared_ptr<Gpu>& gpu);
  // Also waits for what is now queued in the context. It holds up no stream, but spoils any graph
  // that is being captured there. Where the driver refuses, it is add_blocking_streams().
  void add_context(const std::shared_ptr<Gpu>& gpu);

  // True if there is nothing to wait for, without asking the driver.
  [[nodiscard]] bool empty() const noexcept { return marks_.empty(); }
  // Throws if the work failed.
  bool has_passed();

 private:
  struct Mark {
    std::shared_ptr<Gpu> gpu;
    CUevent event;
  };

  // An event for the caller to record, which the fence then waits for.
  CUevent add_event(const std::shared_ptr<Gpu>& gpu);
  void clear() noexcept;

  std::vector<Mark> marks_;
};

}  // namespace cudaipc
