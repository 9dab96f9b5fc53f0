#include "session/consumer/remote_region.hpp"

#include "base/work_queue.hpp"

namespace cudaipc {

RemoteRegion::~RemoteRegion() {
  if (mapped_) {
    --counters_->regions;
    counters_->bytes -= size();
  }
  // The clean-up queue runs in order, so the unmapping comes first.
  mapped_.reset();
  run_cleanup(std::move(on_unmapped_));
}

Region& RemoteRegion::map(const std::shared_ptr<Gpu>& gpu) {
  const std::lock_guard lock(mutex_);
  if (!mapped_) {
    mapped_ = import_region(handle_, gpu);
    handle_.fd.close();
    ++counters_->imports;
    ++counters_->regions;
    counters_->bytes += size();
  }
  return *mapped_;
}

}  // namespace cudaipc
