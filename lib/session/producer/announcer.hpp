#pragma once

#include "session/producer/consumer_set.hpp"
#include "session/producer/early_wake.hpp"
#include "session/producer/late_join_state.hpp"
#include "session/producer/publish_queue.hpp"

namespace cudaipc {

// Announces frames, events and the end to the consumers and the history, in the order in which they
// were published, and each frame only once it has been written.
//
// PublisherCore owns it. It has no lock of its own: the publishing thread, the fence thread and the
// I/O thread call it under the publisher's.
class Announcer {
 public:
  Announcer(ProducerContext& context, ConsumerSet& consumers, EarlyWake& early_wake)
      : context_(context), consumers_(consumers), early_wake_(early_wake) {}

  // Announces `item` now, unless it or an earlier frame is not written yet.
  void submit(PublishQueue::Item item, bool is_written);
  // Announces that frame, and what has waited behind it.
  void on_written(const PublishedFrame& frame);
  // Counts a frame that is copied only if a consumer joins. Returns the one that it replaces.
  [[nodiscard]] std::optional<DeferredFrame> defer(DeferredFrame deferred);

  // Gives a new consumer the state of the stream. Returns the deferred frame if that must now be
  // copied, after which on_written() is due.
  [[nodiscard]] std::optional<DeferredFrame> on_joined(ConsumerConnection& consumer,
                                                       bool connected_before_first_frame);

  // Lets go of a frame that was promised to nobody, to make room. False if there is none.
  bool drop_unpromised_frame();

  // Drops all frames, and tells each consumer that the producer has stopped, or has failed.
  void announce_close(const std::string& failure);

  [[nodiscard]] const PublishQueue& queue() const { return queue_; }
  [[nodiscard]] LateJoinState& late_join() { return late_join_; }

 private:
  void announce(const PublishQueue::Item& item);
  void announce_frame(const FrameRef& frame);
  void announce_failed_frame(const Error& error);
  void announce_event(const Event& event);
  void announce_failure(const std::string& failure);
  void set_finished(bool finished);

  ProducerContext& context_;
  ConsumerSet& consumers_;
  EarlyWake& early_wake_;
  PublishQueue queue_;
  LateJoinState late_join_;
};

}  // namespace cudaipc
