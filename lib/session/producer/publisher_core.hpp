#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>

#include "session/adaptive_spin.hpp"
#include "session/producer/activity_meter.hpp"
#include "session/producer/announcer.hpp"
#include "session/producer/flow_control.hpp"
#include "session/producer/memory_budget.hpp"
#include "session/producer/publisher.hpp"

namespace cudaipc {

// The lock and the waiting of a Publisher, whose header says what the methods do. The decisions are
// made by its members, none of which has a lock of its own.
//
// The Publisher owns it, but after close() it keeps itself alive for as long as a consumer maps its
// legacy memory. Any thread calls it. Under its lock, nothing waits for the GPU or a peer, and none
// of the caller's code runs. That lock comes before a SlotPool's, a FenceQueue's or the
// EventLoop's.
//
// publisher_core.cpp has the calls that return at once, and publisher_waits.cpp those that block.
class PublisherCore : public std::enable_shared_from_this<PublisherCore> {
 public:
  explicit PublisherCore(PublisherOptions options);
  // The second half of construction, which needs weak_from_this().
  void open();

  // Without the lock, only the transport, the GPU and the pool may be read.
  [[nodiscard]] const ProducerContext& context() const { return context_; }
  [[nodiscard]] const EarlyWake& early_wake() const { return early_wake_; }
  [[nodiscard]] uint64_t stream_id() const { return consumers_.stream_id(); }

  void serve(std::shared_ptr<FrameSource> source);
  void set_content_id(std::string id);
  void set_format(const StreamFormat& format);
  void expect_frames(uint64_t count);
  uint64_t publish(OutgoingFrame outgoing);
  void publish_failure(const Error& error);
  bool publish_deferred(const FrameInfo& info, const Publisher::CopyFunction& copy);
  void drop_deferred();
  void submit(PublishQueue::Item event_or_end);
  void forget_events(const std::string& prefix);
  void wake_early();
  unsigned clients();
  PublisherStats stats();

  std::shared_ptr<Slot> acquire(uint64_t size, Deadline deadline);
  std::shared_ptr<Slot> acquire_spare(uint64_t size);
  Wait wait_for_clients(unsigned count, Deadline deadline);
  Wait wait_for(FlowControl::Goal goal, Deadline deadline);
  void interrupt(bool interrupted);
  void close(const std::string& failure);

 private:
  using Lock = std::unique_lock<std::mutex>;
  class WaitScope;

  // These run without the lock.
  void copy_deferred(const DeferredFrame& deferred);
  void on_written(const PublishedFrame& frame, const Error* failure);
  // Null if the budget is full. Then, too, if file descriptors have run out, which `shortage` says.
  std::shared_ptr<Slot> try_acquire(uint64_t size, std::optional<Error>& shortage);
  // The same without the lock, and also while the publisher closes.
  std::shared_ptr<Slot> allocate(uint64_t size, std::optional<Error>& shortage);

  void announce_after(Fence written, const FrameRef& frame, std::shared_ptr<void> source);

  // These need it.
  void check_usable() const;
  std::shared_ptr<PublishedFrame> next_frame(FrameInfo info, const Layout& layout);
  void charge_for_empty(const FrameInfo& info);
  void warn(std::string text);
  PublisherStats collect_stats();
  // Services the consumers, and then does after_change().
  void service();
  // Closes finished connections, and wakes whoever waits. The caller must hold a reference to this.
  void after_change();
  // If not, it lowers `next_check` to when a consumer's time runs out.
  bool is_reached(FlowControl::Goal goal, Deadline& next_check);
  void enforce_budget(uint64_t size, const std::optional<Error>& shortage);
  void wait_for_last_releases(Lock& lock);

  const PublisherOptions options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<FrameSource> served_;  // It must outlive the consumers' requests.
  ProducerContext context_;
  ConsumerSet consumers_;
  EarlyWake early_wake_;
  Announcer announcer_{context_, consumers_, early_wake_};
  FlowControl flow_control_;
  MemoryBudget budget_;
  ActivityMeter activity_;
  AdaptiveSpin spin_{time_limits::kProducerSpin};

  FormatRef format_;
  uint64_t next_index_ = 0;
  uint64_t empty_frame_bytes_ = 0;
  std::atomic<uint64_t> slots_acquired_{0};
  unsigned waiters_ = 0;
  bool interrupted_ = false;
  bool closed_ = false;
  std::optional<Error> gpu_failure_;
  unsigned reported_clients_ = 0;
  std::string last_warning_;
  std::shared_ptr<PublisherCore> self_while_mapped_;
};

}  // namespace cudaipc
