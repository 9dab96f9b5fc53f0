#include "context.hpp"

#include <cstdio>
#include <utility>

#include "call.hpp"

namespace cudaipc::sim {

Context::Context(CUdevice device) : handle_(new_handle<CUcontext>()), device_(device) {}

std::shared_ptr<Queue> Context::add_queue(bool blocking) {
  // A destroyed stream still counts for as long as it has work.
  std::erase_if(members_, [](const Member& member) {
    return member.closed && member.queue->tail().reached();
  });
  members_.push_back({.queue = std::make_shared<Queue>(), .blocking = blocking});
  return members_.back().queue;
}

void Context::close_queue(const std::shared_ptr<Queue>& queue) {
  for (Member& member : members_) member.closed |= member.queue == queue;
  queue->close();
}

void Context::close_all_queues() {
  for (const Member& member : members_) member.queue->close();
  default_queue_->close();
  observer_queue_->close();
}

Marker Context::submit(const std::shared_ptr<Queue>& queue, std::function<void()> work,
                       const Marker& also_after) {
  std::vector<Marker> after{also_after};
  for (const Member& member : members_) {
    if (!member.blocking) continue;
    if (queue == default_queue_) after.push_back(member.queue->tail());
    if (queue == member.queue) after.push_back(default_queue_->tail());
  }
  return queue->submit(std::move(work), std::move(after));
}

std::vector<Marker> Context::tails() const {
  std::vector<Marker> tails{default_queue_->tail()};
  for (const Member& member : members_) tails.push_back(member.queue->tail());
  return tails;
}

Marker Context::mark_all_work() {
  return observer_queue_->submit({}, tails());
}

void Context::synchronize() {
  for (const Marker& tail : tails()) tail.wait();
}

void Context::fault(const char* why) {
  if (!faulted_.exchange(true)) std::fprintf(stderr, "simulated CUDA: illegal access: %s\n", why);
}

void Context::require_healthy() const {
  require(!faulted_, CUDA_ERROR_ILLEGAL_ADDRESS, "earlier work made an illegal access");
}

}  // namespace cudaipc::sim
