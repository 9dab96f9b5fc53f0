#include "session/producer/announcer.hpp"

#include "base/limits.hpp"
#include "base/log.hpp"

namespace cudaipc {

void Announcer::submit(PublishQueue::Item item, bool is_written) {
  if (is_written && queue_.empty()) {
    announce(item);
  } else {
    queue_.push(std::move(item), is_written);
  }
}

void Announcer::on_written(const PublishedFrame& frame) {
  queue_.mark_written(frame);
  while (const auto item = queue_.pop_ready()) announce(*item);
}

std::optional<DeferredFrame> Announcer::defer(DeferredFrame deferred) {
  context_.history.skip_to(deferred.frame->info.index + 1);
  context_.history.set_finished(false);
  context_.failure.clear();
  return late_join_.defer(std::move(deferred));
}

void Announcer::announce(const PublishQueue::Item& item) {
  if (const auto* frame = std::get_if<FrameRef>(&item)) return announce_frame(*frame);
  if (const auto* failed = std::get_if<FailedFrame>(&item)) {
    return announce_failed_frame(failed->error);
  }
  if (const auto* event = std::get_if<Event>(&item)) return announce_event(*event);
  const std::string& failure = std::get<StreamEnd>(item).failure;
  return failure.empty() ? set_finished(true) : announce_failure(failure);
}

void Announcer::announce_frame(const FrameRef& frame) {
  set_finished(false);
  context_.failure.clear();
  // A deferred frame has no slot if the budget had no room for its copy.
  if (!frame->slot && !frame->format->is_empty()) return;
  consumers_.each_active([&](ConsumerConnection& consumer) { consumer.offer_frame(frame); });
  // The clock is read after the offers, so that they do not wait for it.
  const Deadline now = Clock::now();
  early_wake_.on_announced(now);
  consumers_.each_active([&](ConsumerConnection& consumer) { consumer.note_progress(now); });
  late_join_.set_newest(frame);
  context_.history.append(frame);
}

void Announcer::announce_failed_frame(const Error& error) {
  set_finished(false);
  consumers_.each_active([](ConsumerConnection& consumer) { consumer.count_missed_frames(1); });
  context_.history.append_failure(error);
}

void Announcer::announce_event(const Event& event) {
  const auto message = std::make_shared<const Bytes>(wire::encode(event));
  consumers_.each_active([&](ConsumerConnection& consumer) { consumer.offer_event(message); });
  if (event.sticky_key.empty() || late_join_.keep_event(event.sticky_key, message)) return;
  context_.warn("The stream has more than " + std::to_string(limits::kStickyEvents) +
                " kinds of sticky event. Consumers that join later will miss the newest kinds.");
}

void Announcer::announce_failure(const std::string& failure) {
  CUDAIPC_LOG(Producer, Error, context_.address.quoted() + ": The stream has failed. " + failure);
  context_.failure = failure;
  context_.history.set_finished(false);
  consumers_.each_active(
      [&](ConsumerConnection& consumer) { consumer.end(wire::EndReason::Failed, failure); });
  consumers_.send_greetings();
}

void Announcer::set_finished(bool finished) {
  if (!context_.history.set_finished(finished)) return;
  CUDAIPC_LOG(Producer, Info,
              context_.address.quoted() + ": The stream " + (finished ? "ends" : "resumes") +
                  " after " + std::to_string(context_.history.count()) + " frames.");
  consumers_.each_active([](ConsumerConnection& consumer) { consumer.on_finished_changed(); });
  consumers_.send_greetings();
}

std::optional<DeferredFrame> Announcer::on_joined(ConsumerConnection& consumer,
                                                  bool connected_before_first_frame) {
  if (!context_.failure.empty()) {
    consumer.end(wire::EndReason::Failed, context_.failure);
    return std::nullopt;
  }
  History& history = context_.history;
  // It was there in time for all of the stream, and gets only the newest frame of it.
  if (connected_before_first_frame) {
    consumer.count_missed_frames(late_join_.has_frame()
                                     ? history.count() - 1
                                     : queue_.first_index().value_or(history.count()));
  }
  for (const auto& event : late_join_.events()) consumer.offer_event(event.message);
  if (late_join_.newest()) consumer.offer_frame(late_join_.newest());
  auto deferred = late_join_.take_deferred();
  if (deferred) {
    // It takes its place in the queue now, so that later frames and the end stay behind it.
    queue_.push(deferred->frame, false);
    if (history.set_finished(false)) queue_.push(StreamEnd{}, true);
  }
  if (history.finished()) consumer.on_finished_changed();
  return deferred;
}

bool Announcer::drop_unpromised_frame() {
  bool dropped = false;
  consumers_.each_active([&](ConsumerConnection& consumer) {
    if (consumer.delivery() == Delivery::Latest && consumer.ledger().drop_oldest(1)) dropped = true;
  });
  return dropped || context_.history.evict_oldest() || late_join_.drop_newest();
}

void Announcer::announce_close(const std::string& failure) {
  const size_t unwritten = queue_.frames();
  const bool was_finished = queue_.empty() ? context_.history.finished() : queue_.ends_the_stream();
  queue_.clear();
  late_join_.drop_newest();
  context_.history.clear();
  consumers_.each([&](ConsumerConnection& consumer) {
    if (consumer.is_active()) consumer.ledger().drop_unoffered(unwritten);
    std::string why = failure;
    // After a clean end, a lossless consumer would take a plain stop to mean that it had all
    // frames.
    if (why.empty() && was_finished && consumer.delivery() == Delivery::Lossless &&
        (unwritten > 0 || consumer.ledger().next_waiting() != nullptr)) {
      why =
          "After the end of the stream, it exited before this consumer had read its last frames. "
          "Have it wait for them, with a longer max-stall-ms or time-out.";
    }
    consumer.end(why.empty() ? wire::EndReason::Stopped : wire::EndReason::Failed, why);
    consumer.service();
  });
}

}  // namespace cudaipc
