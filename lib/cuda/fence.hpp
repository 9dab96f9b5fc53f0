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
// it, and one thread at a time changes it. Copies share their events, and may be on any threads.
class CUDAIPC_EXPORT Fence {
 public:
  // Also waits for what is now queued on `stream`. An idle stream costs no GPU work.
  // A busy one is first polled for `spin_time`. `gpu` says whose default stream is meant; any
  // other stream may belong to another context.
  void add_stream(const std::shared_ptr<Gpu>& gpu, CUstream stream, Clock::duration spin_time = {});
  // The same for a stream of `gpu` that is known to be busy.
  void record(const std::shared_ptr<Gpu>& gpu, CUstream stream);
  // Also waits for what is now queued on any stream made without CU_STREAM_NON_BLOCKING. Later work
  // on each of those streams waits for it too.
  void add_blocking_streams(const std::shared_ptr<Gpu>& gpu);
  // Also waits for what is now queued in the context. It holds up no stream, but spoils any graph
  // that is being captured there. Where the driver refuses, it is add_blocking_streams().
  void add_context(const std::shared_ptr<Gpu>& gpu);
  // Also waits for what `other` does.
  void add(const Fence& other);

  // True if there is nothing to wait for, without asking the driver.
  [[nodiscard]] bool empty() const noexcept { return events_.empty(); }
  // Throws if the work failed.
  bool has_passed();
  // Blocks until it has passed.
  void wait() const;
  // Makes the work that is queued on `stream` from now on wait for it. A default stream is that of
  // `gpu`.
  void order_before(const Gpu& gpu, CUstream stream) const;

 private:
  struct Event;

  // Adds an event if `record` succeeds with it.
  template <typename Record>
  CUresult add_event(const std::shared_ptr<Gpu>& gpu, const Record& record);

  std::vector<std::shared_ptr<const Event>> events_;
};

}  // namespace cudaipc
