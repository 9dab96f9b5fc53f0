#include "memory/slot_pool.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/round.hpp"

namespace cudaipc {
namespace {

constexpr uint64_t kSlotAlignment = 512;  // What textures ask of an address.
constexpr uint64_t kLargestRegion = uint64_t{1} << 30;
// For a history that turns over, or whose length is unknown, so that little is left unused.
constexpr uint64_t kModestRegion = uint64_t{256} << 20;
// Beside a history, for the frames on their way into it.
constexpr uint64_t kSpareSlots = 4;

}  // namespace

std::shared_ptr<SlotPool> SlotPool::make_private(std::shared_ptr<Gpu> gpu) {
  Options options;
  options.allocate = [gpu = std::move(gpu)](uint64_t size) { return allocate_private(gpu, size); };
  return std::make_shared<SlotPool>(std::move(options));
}

uint64_t SlotPool::slot_bytes(uint64_t size) {
  return round_up(std::max<uint64_t>(size, 1), kSlotAlignment);
}

uint64_t SlotPool::budget_for(uint64_t count, uint64_t size, uint64_t step) {
  const uint64_t each = slot_bytes(size);
  const uint64_t per_region = std::max<uint64_t>(kLargestRegion / each, 1);
  return count / per_region * round_up(per_region * each, step) +
         round_up(count % per_region * each, step);
}

void SlotPool::set_frame_size(uint64_t size) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(current_slot_bytes_, slot_bytes(size)) != slot_bytes(size)) retire_idle(false);
}

void SlotPool::expect_frames(uint64_t count) {
  const std::lock_guard lock(mutex_);
  expected_frames_ = count;
}

std::shared_ptr<Slot> SlotPool::reuse(uint64_t size) {
  const std::lock_guard lock(mutex_);
  return take_free(slot_bytes(size), false);
}

std::shared_ptr<Slot> SlotPool::acquire(uint64_t size) {
  return acquire(slot_bytes(size), false);
}

std::shared_ptr<Slot> SlotPool::acquire_alone(uint64_t size) {
  return acquire(slot_bytes(size), true);
}

std::shared_ptr<Slot> SlotPool::acquire(uint64_t slot_bytes, bool alone) {
  std::unique_lock lock(mutex_);
  if (auto slot = take_free(slot_bytes, alone)) return slot;
  if (next_region_size(slot_bytes, alone) == 0) retire_idle(true);
  const uint64_t size = next_region_size(slot_bytes, alone);
  if (size == 0) return nullptr;

  // The driver may take milliseconds, and slots must be able to come back meanwhile.
  bytes_ += size;
  lock.unlock();
  RegionSlots entry;
  try {
    entry.region = options_.allocate(size);
  } catch (...) {
    lock.lock();
    bytes_ -= size;
    throw;
  }
  entry.slot_bytes = slot_bytes;
  entry.slot_count = alone ? 1 : size / slot_bytes;
  entry.alone = alone;
  for (uint64_t slot = entry.slot_count; slot-- > 0;) {
    entry.free_offsets.push_back(slot * slot_bytes);
  }
  lock.lock();
  bytes_ += entry.region->size() - size;
  return take_from(regions_.emplace_back(std::move(entry)));
}

std::shared_ptr<Slot> SlotPool::take_free(uint64_t slot_bytes, bool alone) {
  if (closed_) return nullptr;
  // Oldest first, so that the regions added for a burst fall idle again.
  for (RegionSlots& entry : regions_) {
    if (entry.slot_bytes == slot_bytes && entry.alone == alone && !entry.draining &&
        !entry.free_offsets.empty()) {
      return take_from(entry);
    }
  }
  return nullptr;
}

std::shared_ptr<Slot> SlotPool::take_from(RegionSlots& entry) {
  auto slot = std::make_shared<Slot>(shared_from_this(), entry, entry.free_offsets.back());
  entry.free_offsets.pop_back();
  ++entry.in_use;
  entry.used_since_reset = true;
  return slot;
}

uint64_t SlotPool::slots_to_add(uint64_t slot_bytes) const {
  uint64_t present = 0;
  for (const RegionSlots& entry : regions_) {
    if (entry.slot_bytes == slot_bytes && !entry.alone && !entry.draining) {
      present += entry.slot_count - entry.quarantined;
    }
  }
  const uint64_t planned =
      options_.kept >= 0 ? static_cast<uint64_t>(options_.kept) : expected_frames_;
  if (planned > 0 && present < planned) {
    const uint64_t wanted = planned + kSpareSlots - present;
    return options_.kept < 0 ? wanted : std::min(wanted, kModestRegion / slot_bytes);
  }
  if (options_.kept < 0 && planned == 0) {
    return std::min(std::max<uint64_t>(present, 32),
                    std::max(kModestRegion, bytes_ / 16) / slot_bytes);
  }
  // While descriptors are scarce, the pool doubles, so that a few regions meet any demand.
  return options_.regions_take_fds && !has_free_fds(2 * fd_headroom()) ? present : present / 16;
}

uint64_t SlotPool::next_region_size(uint64_t slot_bytes, bool alone) const {
  const uint64_t step = options_.step;
  const uint64_t least = round_up(slot_bytes, step);
  const uint64_t slots = std::min(slots_to_add(slot_bytes), kLargestRegion / slot_bytes);
  uint64_t size = alone ? least : round_up(std::max(slots * slot_bytes, kRegionStep), step);
  if (options_.budget > 0) {
    const uint64_t left = (options_.budget - std::min(options_.budget, bytes_)) / step * step;
    if (left < least) return 0;
    size = std::min(size, left);
    // A region is drained as a whole, so one alone must not use up the budget.
    if (options_.kept >= 0) size = std::min(size, options_.budget / 4 / step * step);
  }
  return round_up(std::max(size, least) / slot_bytes * slot_bytes, step);
}

bool SlotPool::is_useful(const RegionSlots& entry) const {
  return !closed_ && !entry.draining &&
         (current_slot_bytes_ == 0 || entry.slot_bytes == current_slot_bytes_);
}

void SlotPool::retire(RegionSlots& entry) {
  CUDAIPC_LOG(Memory, Debug, "Retired a region of " + byte_count_text(entry.region->size()) + ".");
  bytes_ -= entry.region->size();
  if (options_.retire) options_.retire(std::move(entry.region));
}

void SlotPool::retire_idle(bool useful_too) {
  regions_.remove_if([&](RegionSlots& entry) {
    if (entry.in_use > 0 || (is_useful(entry) && !useful_too)) return false;
    retire(entry);
    return true;
  });
}

void SlotPool::give_back(RegionSlots& entry, uint64_t offset, bool quarantined) {
  const std::lock_guard lock(mutex_);
  if (!quarantined) entry.free_offsets.push_back(offset);
  if (--entry.in_use == 0 && !is_useful(entry)) retire_idle(false);
}

void SlotPool::trim() {
  const std::lock_guard lock(mutex_);
  retire_idle(true);
}

void SlotPool::trim_unused() {
  const std::lock_guard lock(mutex_);
  regions_.remove_if([this](RegionSlots& entry) {
    const bool was_used = std::exchange(entry.used_since_reset, entry.in_use > 0);
    if (was_used || &entry == &regions_.front()) return false;
    retire(entry);
    return true;
  });
}

void SlotPool::reset_use() {
  const std::lock_guard lock(mutex_);
  for (RegionSlots& entry : regions_) entry.used_since_reset = entry.in_use > 0;
}

void SlotPool::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  retire_idle(false);
}

SlotPool::Usage SlotPool::usage() const {
  const std::lock_guard lock(mutex_);
  return {regions_.size(), bytes_};
}

Slot::~Slot() {
  if (stamp_.inherited()) {
    abandon(pool_);
    return;
  }
  pool_->give_back(entry_, offset_, quarantined_);
}

void Slot::quarantine() {
  if (quarantined_.exchange(true)) return;
  const std::lock_guard lock(pool_->mutex_);
  ++entry_.quarantined;
  // A draining region stays for as long as a history has a frame in it, with its free slots
  // wasted, so that must be worth it. A history of every frame never lets go of one.
  const int64_t kept = pool_->options_.kept;
  if (kept == 0 || (kept > 0 && 2 * entry_.quarantined >= entry_.slot_count))
    entry_.draining = true;
}

}  // namespace cudaipc
