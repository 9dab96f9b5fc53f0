#include "session/consumer/remote_region.hpp"

#include "base/background.hpp"

namespace cudaipc {

RemoteRegion::~RemoteRegion() {
  if (mapped_) {
    --tally_->regions;
    tally_->bytes -= size();
  }
  // The background works in order, so the unmapping comes first.
  mapped_.reset();
  run_in_background(std::move(on_unmapped_));
}

Region& RemoteRegion::map(const std::shared_ptr<Gpu>& gpu) {
  const std::lock_guard lock(mutex_);
  if (!mapped_) {
    mapped_ = import_region(handle_, gpu);
    handle_.fd.close();
    ++tally_->imports;
    ++tally_->regions;
    tally_->bytes += size();
  }
  return *mapped_;
}

}  // namespace cudaipc
