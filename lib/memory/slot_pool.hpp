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
// those that have become useless. Its user makes it with std::make_shared, and its slots keep it
// alive. Any thread may call it.
class CUDAIPC_EXPORT SlotPool : public std::enable_shared_from_this<SlotPool> {
 public:
  struct Options {
    std::function<std::shared_ptr<Region>(uint64_t size)> allocate;
    // Called once none of a region's slots is in use and none ever will be. Must not block.
    std::function<void(std::shared_ptr<Region>)> retire;
    uint64_t step = kRegionStep;  // Region sizes are multiples of this.
    uint64_t budget = 0;          // Bytes; 0 = no limit.
    int64_t kept = 0;             // Frames that stay in use for long, as a history's do; -1 = all.
    bool regions_take_fds = false;  // If so, they grow faster while descriptors are scarce.
  };

  struct Usage {
    uint64_t regions = 0;
    uint64_t bytes = 0;
  };

  // A pool of memory for this process alone: on `gpu`, or on the host if that is null.
  static std::shared_ptr<SlotPool> make_private(std::shared_ptr<Gpu> gpu);

  // The distance between two frames of `size` bytes within a region.
  static uint64_t slot_bytes(uint64_t size);
  // The budget that a pool needs in order to keep all of `count` expected frames.
  static uint64_t budget_for(uint64_t count, uint64_t size, uint64_t step);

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
  // Retires the regions, but for the first, that have been idle since the last call of this or of
  // reset_use().
  void trim_unused();
  void reset_use();
  // Retires every region as it falls idle, and reuses no slot.
  void close();

  [[nodiscard]] Usage usage() const;

 private:
  friend class Slot;

  struct RegionSlots {
    std::shared_ptr<Region> region;
    uint64_t slot_bytes = 0;
    uint64_t slot_count = 0;
    uint64_t in_use = 0;
    uint64_t quarantined = 0;
    std::vector<uint64_t> free_offsets;
    bool alone = false;
    bool draining = false;
    bool used_since_reset = false;
  };

  std::shared_ptr<Slot> acquire(uint64_t slot_bytes, bool alone);
  std::shared_ptr<Slot> take_free(uint64_t slot_bytes, bool alone);
  std::shared_ptr<Slot> take_from(RegionSlots& entry);
  [[nodiscard]] uint64_t slots_to_add(uint64_t slot_bytes) const;
  [[nodiscard]] uint64_t next_region_size(uint64_t slot_bytes, bool alone) const;
  [[nodiscard]] bool is_useful(const RegionSlots& entry) const;
  void retire(RegionSlots& entry);
  void retire_idle(bool useful_too);
  void give_back(RegionSlots& entry, uint64_t offset, bool quarantined);

  Options options_;
  mutable std::mutex mutex_;
  std::list<RegionSlots> regions_;
  uint64_t bytes_ = 0;  // Includes regions that are being allocated.
  uint64_t current_slot_bytes_ = 0;
  uint64_t expected_frames_ = 0;
  bool closed_ = false;
};

// Room for one frame. Whoever writes or reads the frame shares it, on any thread, and it returns to
// its pool when the last reference goes.
class CUDAIPC_EXPORT Slot {
 public:
  Slot(std::shared_ptr<SlotPool> pool, SlotPool::RegionSlots& entry, uint64_t offset)
      : pool_(std::move(pool)), entry_(entry), offset_(offset) {}
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot();

  [[nodiscard]] const std::shared_ptr<Region>& region() const { return entry_.region; }
  [[nodiscard]] uint64_t offset() const { return offset_; }
  [[nodiscard]] uint64_t size() const { return entry_.slot_bytes; }
  [[nodiscard]] std::byte* data() const { return entry_.region->base() + offset_; }
  [[nodiscard]] const SlotPool* pool() const { return pool_.get(); }

  // Call it when a reader that we cannot hear from may still read the slot. It is never written
  // again, and its region is replaced once its other slots are idle. With a history, that happens
  // only when half of the region's slots are quarantined.
  void quarantine();

 private:
  std::shared_ptr<SlotPool> pool_;
  SlotPool::RegionSlots& entry_;
  uint64_t offset_;
  std::atomic<bool> quarantined_{false};
  ProcessStamp stamp_;
};

}  // namespace cudaipc
