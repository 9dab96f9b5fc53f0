// The ordered, deferred work behind a stream. Every member needs the driver's lock.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace cudaipc::sim {

class Queue;

// A point in a queue's work. An empty one has always been reached.
struct Marker {
  std::shared_ptr<Queue> queue;
  std::uint64_t position = 0;

  [[nodiscard]] bool reached() const;
  void wait() const;  // Releases the driver's lock meanwhile.
};

class Queue : public std::enable_shared_from_this<Queue> {
 public:
  // `work` runs on the queue's own thread, without the lock, once `after` has been reached.
  Marker submit(std::function<void()> work, std::vector<Marker> after);
  Marker tail();

  // Lets the thread end when the work already submitted is done.
  void close();

 private:
  friend struct Marker;

  struct Task {
    std::function<void()> work;
    std::vector<Marker> after;
  };

  void start_thread();
  void run();

  std::deque<Task> tasks_;
  std::uint64_t submitted_ = 0;
  std::uint64_t completed_ = 0;
  bool running_ = false;
  bool closed_ = false;
  std::condition_variable has_work_;
  std::condition_variable progressed_;
};

}  // namespace cudaipc::sim
