#include "batch/batch_memory.hpp"

#include <algorithm>
#include <bit>

#include "base/round.hpp"
#include "cuda/pending_work.hpp"

namespace cudaipc {
namespace {

// Sizes have three significant bits, so that batches of varying sizes soon stop allocating.
uint64_t block_size_for(uint64_t size) {
  constexpr uint64_t kPage = 4096;
  return round_up(std::max(size, kPage), std::max(std::bit_floor(size) / 8, kPage));
}

}  // namespace

std::shared_ptr<Region> BatchMemory::acquire(uint64_t size, CUstream stream) {
  auto block = reuse(size, stream);
  return block ? block : allocate_private(gpu_, block_size_for(size));
}

std::shared_ptr<Region> BatchMemory::reuse(uint64_t size, CUstream stream) {
  // With one block still being read, another lets the next batch be made meanwhile.
  constexpr size_t kMostBusyBlocks = 2;
  constexpr uint64_t kMostIdleCalls = 256;
  // A small batch that is kept for long must not take a large block out of use.
  const uint64_t largest = 4 * block_size_for(size);

  if (gpu_) collect_finished_work();
  const std::lock_guard lock(mutex_);
  ++calls_;
  for (; !idle_.empty() && calls_ - idle_.front().since > kMostIdleCalls; idle_.pop_front()) {
    keep_until_passed(std::move(idle_.front().last_use), std::move(idle_.front().block));
  }
  // The newest free block is taken, so that those which a burst needed fall out of use.
  auto chosen = idle_.end();
  size_t busy = 0;
  for (auto each = idle_.end(); each != idle_.begin();) {
    --each;
    if (each->block->size() < size || each->block->size() > largest) continue;
    const bool is_free = each->last_use.has_passed();
    if (is_free || ++busy >= kMostBusyBlocks) chosen = each;
    if (is_free) break;
  }
  if (chosen == idle_.end()) return nullptr;
  if (gpu_) chosen->last_use.order_before(*gpu_, stream);
  std::shared_ptr<Region> block = std::move(chosen->block);
  idle_.erase(chosen);
  return block;
}

void BatchMemory::give_back(std::shared_ptr<Region> block, Fence last_use) noexcept {
  {
    const std::lock_guard lock(mutex_);
    if (!closed_) return idle_.push_back({std::move(block), std::move(last_use), calls_});
  }
  keep_until_passed(std::move(last_use), std::move(block));
}

void BatchMemory::close() noexcept {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (; !idle_.empty(); idle_.pop_front()) {
    keep_until_passed(std::move(idle_.front().last_use), std::move(idle_.front().block));
  }
}

}  // namespace cudaipc
