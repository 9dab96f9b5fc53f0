#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "base/error.hpp"
#include "memory/slot_pool.hpp"

namespace cudaipc {

// Slots that a server's thread sets aside, so that a decoder does not stand still while a region is
// allocated or room is made. A feeder and its VideoSource own it together, and any thread may call
// it.
class SlotSupply {
 public:
  // `make_room` frees a slot of the pool, or returns false. `full` is thrown when it cannot.
  SlotSupply(std::shared_ptr<SlotPool> pool, uint64_t frame_bytes, Error full,
             std::function<bool()> make_room = {});

  // Sets a slot aside for a frame like the last. False if the budget is full, or if `most_in_all`
  // slots have been set aside or taken.
  bool reserve(uint64_t most_in_all = UINT64_MAX);
  [[nodiscard]] size_t reserved();
  // Gives the slots that were set aside back to the pool.
  void clear();
  // The same, and take() throws Errc::Closed from now on.
  void close();

  // For decoder threads. It allocates only if no slot of that size was set aside.
  std::shared_ptr<Slot> take(uint64_t size);

 private:
  std::shared_ptr<Slot> take_reserved(uint64_t size);

  const std::shared_ptr<SlotPool> pool_;
  const Error full_;
  const std::function<bool()> make_room_;
  // Threads that all found the pool empty would each add a region, and overrun a budget that fits.
  std::mutex growth_mutex_;
  std::atomic<uint64_t> handed_out_{0};

  std::mutex mutex_;  // It guards the rest, and comes after `growth_mutex_`.
  std::deque<std::shared_ptr<Slot>> reserved_;
  uint64_t frame_bytes_;
  bool closed_ = false;
};

}  // namespace cudaipc
