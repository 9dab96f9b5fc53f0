#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "cuda/fence_queue.hpp"
#include "frame/frame.hpp"
#include "session/consumer/gpu_chooser.hpp"
#include "session/consumer/remote_region.hpp"
#include "transport/address.hpp"
#include "transport/channel.hpp"
#include "wire/native.hpp"

namespace cudaipc {

// A consumer's connection to one run of one producer. A Subscriber or a Store owns it together with
// its frames. The I/O thread reads its socket, and the caller's threads take and release frames.
//
// Its lock comes after its owner's, and before a FenceQueue's or the EventLoop's. Under it, nothing
// calls the driver or the caller's code.
class ProducerConnection : public FrameLender,
                           public std::enable_shared_from_this<ProducerConnection> {
 public:
  struct Setup {
    Address address;
    wire::Greeting greeting;
    uint32_t max_held = 0;
    GpuChooser choose_gpu;
    std::shared_ptr<ConsumerCounters> counters;
    // Wakes whoever waits for this connection. It is called under the lock.
    std::function<void()> on_change;
    int64_t clock_offset = 0;  // This process's monotonic_clock_offset().
  };

  ProducerConnection(const ProducerConnection&) = delete;
  ProducerConnection& operator=(const ProducerConnection&) = delete;
  ~ProducerConnection() override;

  // Call it once, on the event loop.
  void start();
  // Asks for no more frames, and gives back all but those that are held.
  void leave();
  [[nodiscard]] bool is_connected() const;
  [[nodiscard]] const wire::Greeting& greeting() const { return setup_.greeting; }

 protected:
  using Lock = std::unique_lock<std::mutex>;

  // A frame that has been lent to us, and that is known to lie within its region.
  struct ValidatedFrame {
    std::shared_ptr<RemoteRegion> region;  // Null for an empty frame.
    uint64_t offset = 0;
    Layout layout;
    FormatRef format;
    FrameInfo info;
    uint64_t loan = 0;  // 0 = there is nothing to give back, and max_held does not apply.
    bool after_gap = false;
  };

  ProducerConnection(Channel channel, Setup setup);

  // These four run under the lock. Messages keep coming after a failure, and may bring fds.
  virtual void on_message(const wire::Message& message) = 0;
  virtual void on_hang_up() = 0;
  // Lets go of all that is not held; failure_ has just been set.
  virtual void on_failure() = 0;
  virtual void return_loan(uint64_t loan) = 0;

  [[nodiscard]] bool has_feature(uint64_t feature) const;
  // A Hello with this program's name, and the features that both sides have.
  [[nodiscard]] wire::Hello make_hello(Delivery delivery) const;

  // These need the lock.
  void send(Bytes message, std::shared_ptr<const Fd> fd = nullptr) noexcept;
  void fail(const Error& error);
  [[nodiscard]] bool may_borrow() const;
  // Handles the native messages about regions. False for any other.
  bool on_region_message(const wire::Message& message);
  // Throws Errc::Protocol unless the frame lies within its region.
  [[nodiscard]] ValidatedFrame validate(wire::FrameRecord record, FormatRef format) const;
  static void check_place(const ValidatedFrame& validated);
  static FormatRef parse_caps(const std::string& caps);

  // These run without it.
  // The context to map frames in, chosen on first use; null for host memory.
  const std::shared_ptr<Gpu>& gpu();
  // A loan must have been counted in borrowed_. The Frame is empty, and counted as dropped, if
  // the producer went before its memory could be mapped.
  Frame make_frame(ValidatedFrame validated);
  void poll_releases() { releases_->poll(); }

  Setup setup_;
  std::shared_ptr<EventLoop> loop_ = EventLoop::shared();
  mutable std::mutex mutex_;
  Channel channel_;
  bool hung_up_ = false;
  std::optional<Error> failure_;
  std::map<uint64_t, std::shared_ptr<RemoteRegion>> regions_;
  uint32_t borrowed_ = 0;
  uint64_t messages_ = 0;  // Received so far, counting the one in hand.

 private:
  void on_readable(bool peer_closed);
  void release(Loan loan, Fence last_read) noexcept override;
  // Null if the producer has gone, and its memory with it.
  Region* map_region(RemoteRegion& region);
  bool hangs_up_soon() const;
  void give_back(uint64_t loan) noexcept;
  [[nodiscard]] std::shared_ptr<Gpu> choose_gpu() const;

  std::mutex gpu_mutex_;
  std::shared_ptr<Gpu> gpu_;
  std::atomic<uint32_t> held_{0};
  std::atomic<bool> gap_follows_{false};
  std::shared_ptr<FenceQueue> releases_ = std::make_shared<FenceQueue>(FenceQueue::Pace::Sleep);
};

}  // namespace cudaipc
