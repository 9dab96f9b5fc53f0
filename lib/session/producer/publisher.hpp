#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/export.hpp"
#include "base/time.hpp"
#include "cuda/fence.hpp"
#include "format/stream_format.hpp"
#include "frame/frame_source.hpp"
#include "memory/picture.hpp"
#include "memory/slot_pool.hpp"
#include "session/core_handle.hpp"
#include "wire/stream.hpp"

namespace cudaipc {

struct TransportChoice {
  Transport transport = Transport::Host;
  std::string fallback;  // If the best transport was passed over, a warning that says why.
};

// Checks `wanted`, or without one picks the best that works. `gpu` is null where there is none.
// Throws Errc::Unavailable with the reason.
CUDAIPC_EXPORT TransportChoice choose_transport(std::optional<Transport> wanted,
                                                const std::shared_ptr<Gpu>& gpu);

// The fields carry the names and meanings of cudaipcsink's properties.
struct PublisherOptions {
  std::string address;
  Transport transport = Transport::Host;
  std::shared_ptr<Gpu> gpu;  // Unused for Transport::Host.
  unsigned perms = 0600;
  uint32_t max_clients = 256;
  int64_t max_stall_ms = 5000;
  int64_t history = 0;
  uint64_t memory_budget = 0;
  std::string content_id;

  // Both run on the event loop, perhaps after close(), and must not block.
  std::function<void()> on_clients_changed;
  std::function<void(const std::string&)> on_warning;
};

// A frame whose pixels have been written, or soon will be.
struct OutgoingFrame {
  std::shared_ptr<Slot> slot;  // From acquire(), or null if empty. Nobody may write to it again.
  Layout layout;
  FrameInfo info;
  Fence written;                 // The frame is announced once this has passed.
  std::shared_ptr<void> source;  // Kept until then.
  bool copied = false;           // For the statistics.
};

class PublisherCore;

// The producing end of a stream. A sink or a C handle owns it. Any thread may call any method, but
// one at a time publishes: it calls wait_for_room() and acquire(), writes the pixels, and calls
// publish().
class CUDAIPC_EXPORT Publisher {
 public:
  // Listens at once.
  explicit Publisher(PublisherOptions options);
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;
  ~Publisher();

  [[nodiscard]] Transport transport() const;
  // What consumers see as FrameInfo::stream.
  [[nodiscard]] uint64_t stream_id() const;
  // Null for Transport::Host.
  [[nodiscard]] const std::shared_ptr<Gpu>& gpu() const;
  // How a frame of `format` should lie in a slot.
  [[nodiscard]] Layout layout_for(const StreamFormat& format) const;
  [[nodiscard]] bool owns(const Slot& slot) const;
  // For threads that must get slots without this publisher's lock.
  [[nodiscard]] const std::shared_ptr<SlotPool>& pool() const;

  // Gives readers by index the frames of `source`, which lie in pool(), in place of a history, and
  // refuses other consumers. Call it before set_format(). It needs a `history` above 0.
  void serve(std::shared_ptr<FrameSource> source);
  // For an id that takes time to work out. Call it before the first set_format().
  void set_content_id(std::string id);
  // Applies to the frames published from now on. Consumers are greeted once there is a format.
  void set_format(const StreamFormat& format);
  // How long the stream will be. Throws Errc::OutOfMemory if a whole history cannot fit the budget.
  void expect_frames(uint64_t count);

  // Null if the memory budget is still full at `deadline`, or descriptors are still lacking. Throws
  // Errc::OutOfMemory if waiting cannot help. interrupt() does not end the wait.
  std::shared_ptr<Slot> acquire(uint64_t size, Deadline deadline);
  // Null at once if the budget is full. Nothing is dropped and nobody evicted to make room.
  std::shared_ptr<Slot> acquire_spare(uint64_t size);

  Wait wait_for_clients(unsigned count, Deadline deadline);
  // Waits until every lossless consumer can take another frame, and evicts those that have
  // blocked for max_stall_ms. That time runs on across calls that time out.
  Wait wait_for_room(Deadline deadline);

  // Whether the last frame was written and announced right after wait_for_room().
  [[nodiscard]] bool last_publish_was_fast() const;

  // Wakes consumers for a frame that will be announced within time_limits::kEarlyWakeLead.
  // wait_for_room() does so by itself.
  void wake_early();

  // Never blocks. Returns the frame's index. Publishing after finish() resumes the stream.
  uint64_t publish(OutgoingFrame frame);
  // Uses up the next index for a frame that could not be made. A reader by index gets `error`, and
  // other consumers count a dropped frame.
  void publish_failure(const Error& error);
  // Queues the copy of a frame into a picture, and gives the fence behind it.
  using CopyFunction = std::function<Fence(const Picture&)>;
  // If nobody could read a frame now, counts it, keeps `copy` for a consumer that may join
  // before the next frame, and returns true. It is only for frames of the format's full size.
  bool publish_deferred(const FrameInfo& info, const CopyFunction& copy);
  // Drops that function, and so the frame.
  void drop_deferred();
  void send_event(Event event);
  // Late joiners no longer get the sticky events whose key starts with `prefix`.
  void forget_events(const std::string& prefix);

  // Ends the stream after the frames published so far. Given a `failure`, consumers get that as
  // an error in place of the end.
  void finish(const std::string& failure = {});
  // Waits until the process could exit without harm to a lossless consumer. Evicts as above.
  Wait wait_until_delivered(Deadline deadline);

  // While set, the wait_ methods return Wait::Interrupted.
  void interrupt(bool interrupted);

  // Frees the address and tells consumers that the stream has stopped or, given a `failure`, why
  // it failed. Takes half a second at most. Afterwards only stats() and clients() may be called;
  // the rest throw Errc::Closed.
  void close(const std::string& failure = {}) noexcept;

  [[nodiscard]] unsigned clients() const;
  [[nodiscard]] PublisherStats stats() const;

 private:
  CoreHandle<PublisherCore> core_;
};

}  // namespace cudaipc
