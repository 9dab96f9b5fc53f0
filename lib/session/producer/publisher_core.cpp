#include "session/producer/publisher_core.hpp"

#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/option_checks.hpp"
#include "base/work_queue.hpp"

namespace cudaipc {

PublisherCore::PublisherCore(PublisherOptions options)
    : options_(std::move(options)),
      context_(options_.address, options_.history),
      consumers_(context_, {options_.perms, options_.max_clients, options_.content_id}),
      flow_control_(options_.max_stall_ms),
      budget_(options_.memory_budget, options_.max_stall_ms) {
  context_.transport = options_.transport;
  if (context_.transport != Transport::Host) context_.gpu = options_.gpu;
  context_.loop = EventLoop::shared();
  context_.fences = std::make_shared<FenceQueue>(FenceQueue::Pace::Spin);
}

void PublisherCore::open() {
  const Lock lock(mutex_);
  context_.locked = [weak = weak_from_this()](ProducerContext::Step step) {
    return [weak, step = std::move(step)] {
      const auto self = weak.lock();
      if (!self) return;
      const Lock steps_lock(self->mutex_);
      step();
      self->after_change();
    };
  };
  context_.service = context_.locked([this] { consumers_.service(); });
  context_.warn = [this](std::string text) { warn(std::move(text)); };

  SlotPool::Options pool;
  pool.allocate = [transport = context_.transport, gpu = context_.gpu,
                   stream = consumers_.stream_id(),
                   count = std::make_shared<std::atomic<uint64_t>>(0)](uint64_t size) {
    return allocate_shared(transport, gpu, {stream, ++*count}, size);
  };
  // The pool calls this under its own lock, which comes after ours. A consumer is sent no new
  // region while an old one is being retired, so frames do wait for this.
  pool.retire = [this, locked = context_.locked](std::shared_ptr<Region> region) {
    run_frame_work(locked([this, region = std::move(region)] {
      consumers_.each([&](ConsumerConnection& consumer) { consumer.retire(region); });
    }));
  };
  pool.step = shared_region_step(context_.gpu != nullptr);
  pool.budget = options_.memory_budget;
  pool.kept = options_.history;
  pool.regions_take_fds = context_.transport != Transport::Legacy;
  context_.pool = std::make_shared<SlotPool>(std::move(pool));

  consumers_.open({[this](ConsumerConnection& consumer, bool connected_before_first_frame) {
                     auto deferred = announcer_.on_joined(consumer, connected_before_first_frame);
                     if (!deferred) return;
                     run_frame_work([self = shared_from_this(), frame = std::move(*deferred)] {
                       self->copy_deferred(frame);
                     });
                   },
                   [this] { return collect_stats(); }});
  CUDAIPC_LOG(
      Producer, Info,
      context_.address.quoted() + ": Listening, in " + name_of(context_.transport) + " mode.");
}

void PublisherCore::check_usable() const {
  if (closed_) throw Error(Errc::Closed, "The publisher is closed.");
  if (gpu_failure_) throw Error(*gpu_failure_);
}

void PublisherCore::serve(std::shared_ptr<FrameSource> source) {
  const Lock lock(mutex_);
  check_usable();
  served_ = std::move(source);
  context_.served = served_.get();
  // The listener runs under the source's lock, which comes after ours.
  served_->set_listener(
      [loop = context_.loop, service = context_.service] { loop->post(service); });
}

void PublisherCore::set_content_id(std::string id) {
  check_size("The content id", id.size(), limits::kTextBytes);
  const Lock lock(mutex_);
  consumers_.set_content_id(std::move(id));
}

void PublisherCore::set_format(const StreamFormat& format) {
  const Lock lock(mutex_);
  check_usable();
  if (format_ && format_->caps() == format.caps()) return;
  CUDAIPC_LOG(Producer, Info, context_.address.quoted() + ": The caps are " + format.caps());
  format_ = std::make_shared<const StreamFormat>(format);
  consumers_.set_format(format_);
  after_change();
}

void PublisherCore::expect_frames(uint64_t count) {
  const Lock lock(mutex_);
  check_usable();
  if (!context_.history.keeps_every_frame() || !format_ || format_->is_empty()) return;
  budget_.require_room_for(count,
                           SlotPool::slot_bytes(format_->layout(context_.gpu != nullptr).size));
  context_.pool->expect_frames(count);
}

std::shared_ptr<PublishedFrame> PublisherCore::next_frame(FrameInfo info, const Layout& layout) {
  check_size("A frame's metas", info.metas.size(), limits::kMetaBytes);
  auto frame = std::make_shared<PublishedFrame>();
  frame->layout = layout;
  frame->format = format_;
  frame->info = std::move(info);
  frame->info.index = next_index_++;
  const uint64_t now = monotonic_ns();
  if (frame->info.clock_time == kNone) frame->info.clock_time = now;
  activity_.on_frame(Deadline(std::chrono::nanoseconds(now)));
  return frame;
}

// Empty frames take no slots, so without this a history of them all would have no bound.
void PublisherCore::charge_for_empty(const FrameInfo& info) {
  const uint64_t bytes = empty_frame_bytes_ + sizeof(PublishedFrame) + info.metas.size();
  if (bytes > options_.memory_budget) {
    throw budget_.too_small_for("the stream: it is full after " + std::to_string(next_index_) +
                                " frames");
  }
  empty_frame_bytes_ = bytes;
}

uint64_t PublisherCore::publish(OutgoingFrame outgoing) {
  std::optional<DeferredFrame> replaced;  // Declared first, so that it is destroyed after the lock.
  const Lock lock(mutex_);
  check_usable();
  const Slot* slot = outgoing.slot.get();
  if (!format_ || !format_->fits(outgoing.layout) || (slot == nullptr) != format_->is_empty() ||
      (slot != nullptr &&
       (slot->pool() != context_.pool.get() || outgoing.layout.size > slot->size()))) {
    throw Error(Errc::InvalidArgument,
                "The frame does not match the publisher's format. Acquire it from this publisher, "
                "after setting the format.");
  }
  if (slot == nullptr && context_.history.keeps_every_frame()) charge_for_empty(outgoing.info);
  const auto frame = next_frame(std::move(outgoing.info), outgoing.layout);
  frame->slot = std::move(outgoing.slot);
  replaced = announcer_.late_join().take_deferred();
  if (outgoing.copied) ++context_.copied;
  const bool is_written = outgoing.written.empty();
  // The fence is watched first, so that a failure to do so leaves nothing in the queue for ever.
  if (!is_written) announce_after(std::move(outgoing.written), frame, std::move(outgoing.source));
  announcer_.submit(frame, is_written);
  if (is_written) service();
  if (slot != nullptr) context_.pool->set_frame_size(slot->size());
  return frame->info.index;
}

void PublisherCore::publish_failure(const Error& error) {
  const Lock lock(mutex_);
  check_usable();
  ++next_index_;
  announcer_.submit(FailedFrame{error}, true);
  service();
}

bool PublisherCore::publish_deferred(const FrameInfo& info, const Publisher::CopyFunction& copy) {
  std::optional<DeferredFrame> replaced;
  const Lock lock(mutex_);
  check_usable();
  if (!format_ || options_.history != 0 || consumers_.clients() > 0 ||
      !announcer_.queue().empty()) {
    return false;
  }
  const Layout layout = format_->layout(context_.gpu != nullptr);
  replaced =
      announcer_.defer({next_frame(info, layout), std::make_shared<Publisher::CopyFunction>(copy)});
  context_.pool->set_frame_size(layout.size);
  return true;
}

void PublisherCore::drop_deferred() {
  std::optional<DeferredFrame> dropped;
  const Lock lock(mutex_);
  dropped = announcer_.late_join().take_deferred();
}

void PublisherCore::copy_deferred(const DeferredFrame& deferred) {
  PublishedFrame& frame = *deferred.frame;
  try {
    // A publisher that is closing waits for this frame, so it must not be refused for that.
    std::optional<Error> shortage;
    frame.slot = allocate(frame.layout.size, shortage);
    if (!frame.slot) {
      CUDAIPC_LOG(Producer, Info,
                  context_.address.quoted() +
                      ": There is no room to copy the newest frame for a first consumer.");
      return on_written(frame, nullptr);
    }
    Fence written = (*deferred.copy)({frame.slot->data(), context_.gpu != nullptr, frame.layout});
    {
      const Lock lock(mutex_);
      ++context_.copied;
    }
    if (written.empty()) return on_written(frame, nullptr);
    announce_after(std::move(written), deferred.frame, deferred.copy);
  } catch (const Error& error) {
    on_written(frame, &error);
  }
}

void PublisherCore::announce_after(Fence written, const FrameRef& frame,
                                   std::shared_ptr<void> source) {
  // The action holds the frame so that its memory outlives the write, even past close().
  context_.fences->add(std::move(written), [weak = weak_from_this(), frame,
                                            source = std::move(source)](const Error* failure) {
    if (const auto self = weak.lock()) self->on_written(*frame, failure);
  });
}

void PublisherCore::on_written(const PublishedFrame& frame, const Error* failure) {
  const Lock lock(mutex_);
  if (!announcer_.queue().contains(frame)) return;
  if (failure != nullptr) {
    CUDAIPC_LOG(Producer, Error,
                context_.address.quoted() + ": Frame " + std::to_string(frame.info.index) +
                    " could not be written. " + failure->what());
    // The frame stays in the queue, so that nothing behind it is announced, least of all the end.
    gpu_failure_ = *failure;
  } else {
    announcer_.on_written(frame);
  }
  service();
}

void PublisherCore::submit(PublishQueue::Item event_or_end) {
  const Lock lock(mutex_);
  check_usable();
  announcer_.submit(std::move(event_or_end), true);
  service();
}

void PublisherCore::forget_events(const std::string& prefix) {
  const Lock lock(mutex_);
  announcer_.late_join().forget_events(prefix);
}

void PublisherCore::wake_early() {
  const Lock lock(mutex_);
  consumers_.wake_early(early_wake_.consumers_to_wake());
}

void PublisherCore::service() {
  consumers_.service();
  after_change();
}

void PublisherCore::after_change() {
  consumers_.remove_closed();
  if (waiters_ > 0) changed_.notify_all();
  const unsigned clients = consumers_.clients();
  if (std::exchange(reported_clients_, clients) != clients && options_.on_clients_changed) {
    context_.loop->post(options_.on_clients_changed);
  }
  if (consumers_.empty()) self_while_mapped_.reset();
}

void PublisherCore::warn(std::string text) {
  CUDAIPC_LOG(Producer, Warning, context_.address.quoted() + ": " + text);
  if (!options_.on_warning || text == last_warning_) return;
  last_warning_ = text;
  context_.loop->post([report = options_.on_warning, text = std::move(text)] { report(text); });
}

unsigned PublisherCore::clients() {
  const Lock lock(mutex_);
  return consumers_.clients();
}

PublisherStats PublisherCore::stats() {
  const Lock lock(mutex_);
  PublisherStats stats = collect_stats();
  after_change();
  return stats;
}

PublisherStats PublisherCore::collect_stats() {
  consumers_.service();
  PublisherStats stats;
  stats.transport = context_.transport;
  if (format_) stats.caps = format_->caps();
  const FrameSource::Range served = context_.served->range();
  stats.finished = served.finished;
  stats.published = next_index_;
  stats.copied = context_.copied;
  const SlotPool::Usage usage = context_.pool->usage();
  stats.regions = usage.regions;
  stats.bytes = usage.bytes;
  stats.history = served.count - served.first;
  stats.activity = activity_.read(Clock::now());
  consumers_.add_stats(stats);
  return stats;
}

}  // namespace cudaipc
