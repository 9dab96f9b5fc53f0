#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/deadline_mutex.hpp"
#include "base/export.hpp"
#include "base/fd.hpp"
#include "batch/live_camera.hpp"
#include "transport/doorbell.hpp"

namespace cudaipc {

// Watches live streams on one epoll loop, which runs on its caller's thread, and gives their frames
// in sets of at most one from each. A C handle owns it, and any thread may call it.
class CUDAIPC_EXPORT LiveCameras {
 public:
  struct Options {
    SubscriberOptions subscriber;  // All but its address.
    Clock::duration max_wait{};
    std::optional<Clock::duration> alignment;
  };

  struct Row {
    std::string address;
    LiveCamera::Taken taken;  // Empty if the camera has no new frame.
    std::shared_ptr<void> attachment;
    uint64_t giver = 0;  // The camera's number, if it gave a frame.
  };

  explicit LiveCameras(Options options);

  // Both throw Errc::InvalidArgument if the address is, or is not, there. `attachment` is the
  // caller's, and comes back with each of the camera's rows.
  void add(const std::string& address, std::shared_ptr<void> attachment);
  void remove(const std::string& address);
  // With the camera's attachment.
  [[nodiscard]] std::pair<SubscriberStats, std::shared_ptr<void>> stats(const std::string& address);

  // Fills `rows` with one for each camera, in the order in which they were added. It is left empty
  // once every stream has ended; if any of them failed, that error is thrown instead.
  Wait next(Deadline deadline, std::vector<Row>& rows);
  // Readable when next(kNoWait) may have something; now and then it has not.
  int fd();
  // Counts the frames of those rows as dropped, because no batch could be made of them.
  void mark_lost(std::span<const Row> rows);

  Warnings& warnings() { return warnings_; }

 private:
  struct Member {
    std::unique_ptr<LiveCamera> camera;
    std::shared_ptr<void> attachment;
  };
  using Members = std::map<uint64_t, Member>;  // By a number that rises, and is epoll's data.

  Members::iterator find(const std::string& address);
  void watch(int fd, uint64_t number);
  void make_fd_readable_at(Deadline time);
  void wait_for(uint64_t number, Deadline deadline, std::unique_lock<std::mutex>& lock);
  void wait_for_events(Deadline deadline, std::unique_lock<std::mutex>& lock);
  // Gives the time at which to look again, unless it has filled `rows`.
  Deadline take_rows(std::vector<Row>& rows);
  // The camera that a begun batch will most likely have to wait for longest.
  [[nodiscard]] std::optional<uint64_t> last_to_come() const;
  [[nodiscard]] bool are_all_over() const;
  void throw_first_failure() const;

  const Options options_;
  Warnings warnings_;
  Fd epoll_;
  Doorbell changed_;
  DeadlineMutex reading_;

  std::mutex mutex_;
  Fd timer_;  // In the epoll set, once somebody has asked for fd().
  Members members_;
  std::map<std::string, uint64_t> numbers_;
  uint64_t last_number_ = 0;
  std::vector<CameraQueue> queues_;
};

}  // namespace cudaipc
