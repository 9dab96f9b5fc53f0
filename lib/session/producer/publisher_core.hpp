#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "session/adaptive_spin.hpp"
#include "session/producer/consumer_set.hpp"
#include "session/producer/publisher.hpp"

namespace cudaipc {

// What stands behind a Publisher, whose header says what the methods do. It outlives the
// Publisher for as long as a consumer maps its legacy memory.
//
// Lock order: this lock, then a SlotPool's, then a FenceQueue's or the EventLoop's. Under it,
// nothing waits for the GPU or a peer, and no code of the caller's runs.
//
// publisher_core.cpp has the way of a frame; publisher_waits.cpp has all that blocks.
class PublisherCore : public std::enable_shared_from_this<PublisherCore> {
 public:
  explicit PublisherCore(PublisherOptions options);
  void open();

  [[nodiscard]] const StreamState& fixed() const { return stream_; }  // Transport, GPU and pool.
  [[nodiscard]] Layout layout_for(const StreamFormat& format) const;

  void set_format(const StreamFormat& format);
  void expect_frames(uint64_t count);
  uint64_t publish(OutgoingFrame outgoing);
  bool publish_deferred(const FrameInfo& info, const Publisher::CopyFunction& paint);
  void drop_deferred();
  void send_event(Event event);
  void forget_events(const std::string& prefix);
  void finish(const std::string& failure);
  unsigned clients();
  PublisherStats stats();

  std::shared_ptr<Slot> acquire(uint64_t size, Deadline deadline);
  std::shared_ptr<Slot> acquire_spare(uint64_t size);
  Wait wait_for_clients(unsigned count, Deadline deadline);
  Wait wait_for_room(Deadline deadline);
  Wait wait_until_delivered(Deadline deadline);
  [[nodiscard]] bool last_publish_was_fast() const { return is_prompt_; }
  void wake_early();
  void interrupt(bool interrupted);
  void close(const std::string& failure);

 private:
  using Lock = std::unique_lock<std::mutex>;

  // A frame, an event or the end, waiting behind a frame that the GPU is still writing.
  struct Pending {
    enum class Kind : uint8_t { Frame, Event, Finish };
    Kind kind = Kind::Frame;
    std::shared_ptr<PublishedFrame> frame;
    Event event;  // For the end, its text is the failure, if any.
    bool ready = true;
  };

  // The newest frame, left unwritten because nobody could read it.
  struct DeferredFrame {
    std::shared_ptr<PublishedFrame> frame;
    std::shared_ptr<const Publisher::CopyFunction> paint;
  };

  struct StickyEvent {
    std::string key;
    SharedMessage message;
  };

  struct BudgetStall {
    Deadline since;
    uint64_t progress = 0;
  };

  class Waiting;

  void check_usable() const;
  std::shared_ptr<PublishedFrame> stamp(FrameInfo info, const Layout& layout);
  void submit(Pending pending);
  void when_written(const std::shared_ptr<PublishedFrame>& frame, Fence written,
                    std::shared_ptr<void> source);
  void on_written(const PublishedFrame& frame, const Error* failure);
  void announce(const Pending& pending);
  void announce_frame(const FrameRef& frame);
  void announce_event(const Event& event);
  void announce_failure(const std::string& failure);
  void set_finished(bool finished);
  void on_joined(ConsumerConnection& link);
  void paint_late(const DeferredFrame& unwatched);
  void service();
  void after_change();
  void warn(std::string text);
  PublisherStats report();

  enum class Goal : uint8_t { Room, Delivery };
  Wait wait_for(Goal goal, Deadline deadline);
  [[nodiscard]] size_t pending_frames() const;
  void wake_consumers_early();
  bool is_reached(Goal goal, Deadline& next_check);
  bool is_in_the_way(ConsumerConnection& link, Goal goal, Deadline& next_check);
  std::shared_ptr<Slot> try_acquire(uint64_t size);
  bool shed_memory();
  void give_up_on_budget(uint64_t size);
  [[nodiscard]] Error budget_error(const std::string& what) const;

  PublisherOptions options_;
  uint64_t stream_id_;
  std::mutex mutex_;
  std::condition_variable changed_;
  StreamState stream_;
  ConsumerSet consumers_;

  FormatRef format_;
  uint64_t next_index_ = 0;
  std::deque<Pending> pending_;
  FrameRef newest_;
  std::optional<DeferredFrame> unwatched_;
  std::vector<StickyEvent> sticky_events_;

  AdaptiveSpin spin_{std::chrono::microseconds(150)};
  Deadline room_given_at_;
  std::atomic<bool> is_prompt_{false};
  unsigned waiters_ = 0;
  std::atomic<uint64_t> slots_acquired_{0};
  std::optional<BudgetStall> budget_stall_;
  bool interrupted_ = false;
  bool closed_ = false;
  std::optional<Error> failure_;
  unsigned reported_clients_ = 0;
  std::string last_warning_;
  std::shared_ptr<PublisherCore> lingering_;
};

}  // namespace cudaipc
