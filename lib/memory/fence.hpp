#pragma once

#include <cuda.h>

#include <memory>
#include <vector>

#include "base/time.hpp"
#include "memory/gpu.hpp"

namespace cudaipc {

// A point in this process's GPU work. It never crosses to another process, where a peer's death
// would leave it unsignalled for ever. A default Fence has passed.
class Fence {
 public:
  Fence() = default;
  Fence(Fence&& other) noexcept = default;
  Fence& operator=(Fence&& other) noexcept;
  ~Fence() { clear(); }

  // Also waits for what is now queued on `stream`. An idle stream costs no GPU work.
  // One Fence serves one Gpu. A busy stream is given `patience` to fall idle.
  void add_stream(const std::shared_ptr<Gpu>& gpu, CUstream stream, Clock::duration patience = {});
  // Also waits for what is now queued on any stream made without CU_STREAM_NON_BLOCKING.
  void add_blocking_streams(const std::shared_ptr<Gpu>& gpu);

  // True if there is nothing to wait for, without asking the driver.
  [[nodiscard]] bool empty() const noexcept { return events_.empty(); }
  // Throws if the work failed.
  bool has_passed();

 private:
  void record(const std::shared_ptr<Gpu>& gpu, CUstream stream);
  void clear() noexcept;

  std::shared_ptr<Gpu> gpu_;
  std::vector<CUevent> events_;
};

}  // namespace cudaipc
