#include "serve/slot_supply.hpp"

namespace cudaipc {

SlotSupply::SlotSupply(std::shared_ptr<SlotPool> pool, uint64_t frame_bytes, Error full,
                       std::function<bool()> make_room)
    : pool_(std::move(pool)),
      full_(std::move(full)),
      make_room_(std::move(make_room)),
      frame_bytes_(frame_bytes) {}

bool SlotSupply::reserve(uint64_t most_in_all) {
  const std::lock_guard growing(growth_mutex_);
  if (handed_out_ >= most_in_all) return false;
  std::unique_lock lock(mutex_);
  const uint64_t size = frame_bytes_;
  lock.unlock();
  auto slot = pool_->acquire(size);
  if (!slot) return false;
  ++handed_out_;
  lock.lock();
  reserved_.push_back(std::move(slot));
  return true;
}

size_t SlotSupply::reserved() {
  const std::lock_guard lock(mutex_);
  return reserved_.size();
}

void SlotSupply::clear() {
  const std::lock_guard lock(mutex_);
  handed_out_ -= reserved_.size();
  reserved_.clear();
}

void SlotSupply::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  reserved_.clear();
}

std::shared_ptr<Slot> SlotSupply::take_reserved(uint64_t size) {
  const std::lock_guard lock(mutex_);
  if (closed_) throw Error(Errc::Closed, "The server is closed.");
  if (reserved_.empty() || reserved_.front()->size() != SlotPool::slot_bytes(size)) return nullptr;
  auto slot = std::move(reserved_.front());
  reserved_.pop_front();
  return slot;
}

std::shared_ptr<Slot> SlotSupply::take(uint64_t size) {
  if (auto slot = take_reserved(size)) return slot;
  const std::lock_guard growing(growth_mutex_);
  if (auto slot = take_reserved(size)) return slot;
  // Any that are left have another size, and would keep their regions from being replaced.
  clear();
  {
    const std::lock_guard lock(mutex_);
    frame_bytes_ = size;
  }
  do {
    if (auto slot = pool_->acquire(size)) {
      ++handed_out_;
      return slot;
    }
  } while (make_room_ && make_room_());
  throw Error(full_);
}

}  // namespace cudaipc
