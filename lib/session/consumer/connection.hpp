#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "memory/fence_queue.hpp"
#include "session/consumer/remote_region.hpp"
#include "session/frame.hpp"
#include "transport/address.hpp"
#include "transport/channel.hpp"
#include "wire/native.hpp"

namespace cudaipc {

// A consumer's connection to one run of one producer. The event loop reads its socket; the
// caller's threads take and release frames. Frames keep it alive.
//
// Lock order: the owner's lock, then this one, then a FenceQueue's or the EventLoop's. Under it,
// nothing calls the driver or the caller's code.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  struct Setup {
    Address address;
    wire::Greeting greeting;
    uint32_t max_held = 0;
    GpuChooser choose_gpu;
    std::shared_ptr<Tally> tally;
    // Wakes whoever waits for this connection. It is called under the lock.
    std::function<void()> on_news;
  };

  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection();

  // Call it once, on the event loop.
  void start();
  // Asks for no more frames, and gives back all but those that are held.
  void leave();
  [[nodiscard]] bool is_connected() const;
  [[nodiscard]] const wire::Greeting& greeting() const { return setup_.greeting; }

 protected:
  using Lock = std::unique_lock<std::mutex>;

  // A frame that is ours, and whose place has been checked.
  struct Claim {
    std::shared_ptr<RemoteRegion> region;
    uint64_t offset = 0;
    Layout layout;
    std::shared_ptr<const VideoFormat> format;
    FrameInfo info;
    uint64_t loan = 0;  // 0 = there is nothing to give back, and max_held does not apply.
    bool after_gap = false;
  };

  Connection(Channel channel, Setup setup);

  // These four run under the lock. Messages keep coming after a failure, and may bring fds.
  virtual void on_message(const wire::Message& message) = 0;
  virtual void on_hang_up() = 0;
  // Lets go of all that is not held; failure_ has just been set.
  virtual void on_failure() = 0;
  virtual void return_loan(uint64_t loan) = 0;

  // These need the lock.
  void send(Bytes message, std::shared_ptr<const Fd> fd = nullptr) noexcept;
  void fail(const Error& error);
  [[nodiscard]] bool may_borrow() const;
  // Handles the native messages about regions. False for any other.
  bool on_region_message(const wire::Message& message);
  // Throws Errc::Protocol unless the frame lies within its region.
  [[nodiscard]] Claim claim_for(wire::FrameRecord record,
                                std::shared_ptr<const VideoFormat> format) const;
  static void check_place(const Claim& claim);
  static std::shared_ptr<const VideoFormat> parse_caps(const std::string& caps);

  // These run without it.
  // The context to map frames in, chosen on first use; null for host memory.
  const std::shared_ptr<Gpu>& gpu();
  // A loan must have been counted in borrowed_. The Frame is empty, and counted as dropped, if
  // the producer went before its memory could be mapped.
  Frame make_frame(Claim claim);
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
  friend class Frame;

  void on_readable(bool peer_closed);
  void release(std::shared_ptr<RemoteRegion> region, uint64_t loan, bool counted_as_held,
               Fence last_read) noexcept;
  bool hangs_up_soon() const;
  void give_back(uint64_t loan) noexcept;
  [[nodiscard]] std::shared_ptr<Gpu> choose_gpu() const;

  std::mutex gpu_mutex_;
  std::shared_ptr<Gpu> gpu_;
  std::atomic<uint32_t> held_{0};
  std::atomic<bool> gap_follows_{false};
  std::shared_ptr<FenceQueue> releases_ = std::make_shared<FenceQueue>(FenceQueue::Pace::Relaxed);
};

// A Hello with this program's name in it.
wire::Hello make_hello(Delivery delivery, uint32_t max_held);

}  // namespace cudaipc
