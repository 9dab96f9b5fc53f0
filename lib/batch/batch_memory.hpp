#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "cuda/fence.hpp"
#include "memory/region.hpp"

namespace cudaipc {

// Recycled memory for the batches of one maker on one device. A block may be reused in stream order
// before its last reader has finished, so a host that runs ahead of the GPU allocates no more. The
// maker and its batches own it together, and any thread may call it.
class BatchMemory {
 public:
  // On the host if `gpu` is null.
  explicit BatchMemory(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {}
  BatchMemory(const BatchMemory&) = delete;
  BatchMemory& operator=(const BatchMemory&) = delete;
  ~BatchMemory() { close(); }

  [[nodiscard]] const std::shared_ptr<Gpu>& gpu() const { return gpu_; }

  // At least `size` bytes, which work that is queued on `stream` from now on may write.
  std::shared_ptr<Region> acquire(uint64_t size, CUstream stream);
  // The same, but null where it would have to allocate.
  std::shared_ptr<Region> reuse(uint64_t size, CUstream stream);
  void give_back(std::shared_ptr<Region> block, Fence last_use) noexcept;
  // Frees what is idle, and the rest as it is given back.
  void close() noexcept;

 private:
  struct Idle {
    std::shared_ptr<Region> block;
    Fence last_use;
    uint64_t since = 0;  // In calls of reuse().
  };

  const std::shared_ptr<Gpu> gpu_;
  std::mutex mutex_;
  std::list<Idle> idle_;  // The oldest first.
  uint64_t calls_ = 0;
  bool closed_ = false;
};

}  // namespace cudaipc
