#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "base/export.hpp"
#include "memory/slot_pool.hpp"

namespace cudaipc {

// Recycled memory for the copies made from one source. It follows the size and the GPU that were
// last asked for. That source and its frames own it, and any thread may call it.
class CUDAIPC_EXPORT PrivateMemory {
 public:
  PrivateMemory() = default;
  PrivateMemory(const PrivateMemory&) = delete;
  PrivateMemory& operator=(const PrivateMemory&) = delete;
  ~PrivateMemory() { let_go(); }

  // On the host if `gpu` is null.
  std::shared_ptr<Slot> acquire(const std::shared_ptr<Gpu>& gpu, uint64_t size);
  // The same, but null where it would have to allocate.
  std::shared_ptr<Slot> reuse(const std::shared_ptr<Gpu>& gpu, uint64_t size);

  // Call it for each frame or batch. What a burst needed is freed once it lies unused for a while.
  void tick();
  // Frees what is idle, and the rest as it falls idle.
  void let_go();

 private:
  struct Pool {
    std::shared_ptr<SlotPool> slots;
    CUcontext context = nullptr;
    uint64_t size = 0;
  };

  std::shared_ptr<SlotPool> pool_for(const std::shared_ptr<Gpu>& gpu, uint64_t size);

  std::atomic<uint64_t> ticks_{0};
  std::mutex mutex_;
  Pool host_;
  Pool device_;
};

}  // namespace cudaipc
