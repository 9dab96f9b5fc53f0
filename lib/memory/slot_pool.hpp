#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "base/export.hpp"
#include "memory/region.hpp"

namespace cudaipc {

class Slot;

// Hands out frame-sized parts of regions, allocating regions as they are needed and retiring
// those that have become useless. Thread-safe; make it with std::make_shared.
class CUDAIPC_EXPORT SlotPool : public std::enable_shared_from_this<SlotPool> {
 public:
  struct Options {
    std::function<std::shared_ptr<Region>(uint64_t size)> allocate;
    // Called once none of a region's slots is in use and none ever will be. Must not block.
    std::function<void(std::shared_ptr<Region>)> retire;
    uint64_t step = kRegionStep;  // Region sizes are multiples of this.
    uint64_t budget = 0;          // Bytes; 0 = no limit.
    int64_t kept = 0;             // Frames that stay in use for long, as a history's do; -1 = all.
  };

  struct Usage {
    uint64_t regions = 0;
    uint64_t bytes = 0;
  };

  // A pool of memory for this process alone: on `gpu`, or on the host if that is null.
  static std::shared_ptr<SlotPool> make_private(std::shared_ptr<Gpu> gpu);

  // The distance between two frames of `size` bytes within a region.
  static uint64_t slot_bytes(uint64_t size);

  explicit SlotPool(Options options) : options_(std::move(options)) {}

  // Regions for other sizes are retired as they fall idle. Until this is called, none is.
  void set_frame_size(uint64_t size);
  // Lets a history take a few large regions of just the right size.
  void expect_frames(uint64_t count);

  // A free slot, or null.
  std::shared_ptr<Slot> reuse(uint64_t size);
  // A free slot, from a new region if need be. Null if the budget allows none.
  std::shared_ptr<Slot> acquire(uint64_t size);
  // The same, but the slot has its region to itself.
  std::shared_ptr<Slot> acquire_alone(uint64_t size);

  // Retires the regions that are idle now.
  void trim();
  // Retires the regions that have been idle since the last call, but for the first one.
  void trim_unused();
  // Retires every region as it falls idle, and reuses no slot.
  void close();

  [[nodiscard]] Usage usage() const;

 private:
  friend class Slot;

  struct Arena {
    std::shared_ptr<Region> region;
    uint64_t slot_bytes = 0;
    uint64_t slot_count = 0;
    uint64_t in_use = 0;
    uint64_t quarantined = 0;
    std::vector<uint64_t> free_offsets;
    bool alone = false;
    bool draining = false;
    bool used_lately = false;
  };

  std::shared_ptr<Slot> acquire(uint64_t slot_bytes, bool alone);
  std::shared_ptr<Slot> take_free(uint64_t slot_bytes, bool alone);
  std::shared_ptr<Slot> take_from(Arena& arena);
  [[nodiscard]] uint64_t slots_to_add(uint64_t slot_bytes) const;
  [[nodiscard]] uint64_t next_region_size(uint64_t slot_bytes, bool alone) const;
  [[nodiscard]] bool is_useful(const Arena& arena) const;
  void retire(Arena& arena);
  void retire_idle(bool useful_ones_too);
  void give_back(Arena& arena, uint64_t offset, bool quarantined);

  Options options_;
  mutable std::mutex mutex_;
  std::list<Arena> arenas_;
  uint64_t bytes_ = 0;  // Includes regions that are being allocated.
  uint64_t current_slot_bytes_ = 0;
  uint64_t expected_frames_ = 0;
  bool closed_ = false;
};

// Room for one frame. It returns to its pool when the last reference goes.
class CUDAIPC_EXPORT Slot {
 public:
  Slot(std::shared_ptr<SlotPool> pool, SlotPool::Arena& arena, uint64_t offset)
      : pool_(std::move(pool)), arena_(arena), offset_(offset) {}
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot();

  [[nodiscard]] const std::shared_ptr<Region>& region() const { return arena_.region; }
  [[nodiscard]] uint64_t offset() const { return offset_; }
  [[nodiscard]] uint64_t size() const { return arena_.slot_bytes; }
  [[nodiscard]] std::byte* data() const { return arena_.region->base() + offset_; }
  [[nodiscard]] const SlotPool* pool() const { return pool_.get(); }

  // Somebody out of our reach may still read the slot: it is never written again, and its region
  // is drained and replaced; beside a history, only once half of its slots are quarantined.
  void quarantine();

 private:
  std::shared_ptr<SlotPool> pool_;
  SlotPool::Arena& arena_;
  uint64_t offset_;
  std::atomic<bool> quarantined_{false};
  ProcessStamp stamp_;
};

}  // namespace cudaipc
