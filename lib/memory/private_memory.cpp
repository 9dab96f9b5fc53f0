#include "memory/private_memory.hpp"

#include "cuda/pending_work.hpp"

namespace cudaipc {

std::shared_ptr<Slot> PrivateMemory::acquire(const std::shared_ptr<Gpu>& gpu, uint64_t size) {
  if (auto slot = reuse(gpu, size)) return slot;
  return pool_for(gpu, size)->acquire(size);
}

std::shared_ptr<Slot> PrivateMemory::reuse(const std::shared_ptr<Gpu>& gpu, uint64_t size) {
  const auto pool = pool_for(gpu, size);
  auto slot = pool->reuse(size);
  if (slot || !gpu) return slot;
  collect_finished_work();
  return pool->reuse(size);
}

void PrivateMemory::tick() {
  constexpr uint64_t kTicksBetweenTrims = 256;
  if (++ticks_ % kTicksBetweenTrims != 0) return;
  const std::lock_guard lock(mutex_);
  for (const Pool* pool : {&host_, &device_}) {
    if (pool->slots) pool->slots->trim_unused();
  }
}

void PrivateMemory::let_go() {
  const std::lock_guard lock(mutex_);
  for (Pool* pool : {&host_, &device_}) {
    if (const auto slots = std::exchange(*pool, {}).slots) slots->close();
  }
}

std::shared_ptr<SlotPool> PrivateMemory::pool_for(const std::shared_ptr<Gpu>& gpu, uint64_t size) {
  const std::lock_guard lock(mutex_);
  Pool& pool = gpu ? device_ : host_;
  CUcontext context = gpu ? gpu->context() : nullptr;
  if (pool.slots && pool.context != context) pool.slots->close();
  if (!pool.slots || pool.context != context) pool = {SlotPool::make_private(gpu), context};
  if (std::exchange(pool.size, size) != size) pool.slots->set_frame_size(size);
  return pool.slots;
}

}  // namespace cudaipc
