// Contexts, and the order between the streams of one context.
#pragma once

#include <cuda.h>

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "queue.hpp"

namespace cudaipc::sim {

class Context {
 public:
  explicit Context(CUdevice device);

  [[nodiscard]] CUcontext handle() const { return handle_; }
  [[nodiscard]] CUdevice device() const { return device_; }
  [[nodiscard]] const std::shared_ptr<Queue>& default_queue() const { return default_queue_; }

  std::shared_ptr<Queue> add_queue(bool blocking);
  void close_queue(const std::shared_ptr<Queue>& queue);
  void close_all_queues();

  // Orders the work as the legacy default stream demands, and after `also_after`.
  Marker submit(const std::shared_ptr<Queue>& queue, std::function<void()> work,
                const Marker& also_after = {});
  // Is reached after the work now queued on every stream. No stream waits for it.
  Marker mark_all_work();
  void synchronize();

  // As on a real GPU, a bad access spoils the context for good. Needs no lock.
  void fault(const char* why);
  void require_healthy() const;

 private:
  struct Member {
    std::shared_ptr<Queue> queue;
    bool blocking = false;
    bool closed = false;
  };

  [[nodiscard]] std::vector<Marker> tails() const;

  CUcontext handle_;
  CUdevice device_;
  std::shared_ptr<Queue> default_queue_ = std::make_shared<Queue>();
  std::shared_ptr<Queue> observer_queue_ = std::make_shared<Queue>();
  std::vector<Member> members_;
  std::atomic<bool> faulted_{false};
};

// Both refuse a missing or destroyed context.
std::shared_ptr<Context> current_context();
std::shared_ptr<Context> find_context(CUcontext handle);

}  // namespace cudaipc::sim
