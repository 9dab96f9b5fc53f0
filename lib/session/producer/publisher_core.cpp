#include "session/producer/publisher_core.hpp"

#include <algorithm>
#include <random>

#include "base/limits.hpp"
#include "base/work_queue.hpp"
#include "format/meta_records.hpp"

namespace cudaipc {
namespace {

constexpr uint64_t kHostStep = 4096;

uint64_t new_stream_id() {
  std::random_device source;
  return (uint64_t{source()} << 32) | source() | 1U;
}

void check_limit(size_t size, size_t limit, const char* what) {
  if (size <= limit) return;
  throw Error(Errc::InvalidArgument, std::string(what) + " of " + byte_count_text(size) +
                                         " is past the limit of " + byte_count_text(limit) +
                                         ". Send less, or send it as a frame.");
}

}  // namespace

PublisherCore::PublisherCore(PublisherOptions options)
    : options_(std::move(options)),
      stream_id_(new_stream_id()),
      consumers_(stream_, Address(options_.address), options_.perms, options_.max_clients) {
  stream_.transport = options_.transport;
  if (stream_.transport != Transport::Host) stream_.gpu = options_.gpu;
  stream_.loop = EventLoop::shared();
  stream_.fences = std::make_shared<FenceQueue>(FenceQueue::Pace::Spin);
  stream_.history_limit = options_.history;
}

void PublisherCore::open() {
  const auto locked = [weak = weak_from_this()](std::function<void()> step) {
    return [weak, step = std::move(step)] {
      const auto self = weak.lock();
      if (!self) return;
      const Lock lock(self->mutex_);
      step();
      self->after_change();
    };
  };

  SlotPool::Options pool;
  pool.allocate = [transport = stream_.transport, gpu = stream_.gpu, stream = stream_id_,
                   count = std::make_shared<std::atomic<uint64_t>>(0)](uint64_t size) {
    return allocate_shared(transport, gpu, {stream, ++*count}, size);
  };
  // The pool calls this under its own lock, which comes after ours.
  pool.retire = [this, locked](std::shared_ptr<Region> region) {
    run_cleanup(locked([this, region = std::move(region)] {
      consumers_.each_link([&](ConsumerConnection& link) { link.retire(region); });
    }));
  };
  pool.step = stream_.gpu ? kRegionStep : kHostStep;
  pool.budget = options_.memory_budget;
  pool.kept = options_.history;

  const Lock lock(mutex_);
  stream_.pool = std::make_shared<SlotPool>(std::move(pool));
  stream_.service = locked([this] { service(); });
  consumers_.open({locked, [this](ConsumerConnection& link) { on_joined(link); },
                   [this](std::string text) { warn(std::move(text)); },
                   [this] { return report(); }});
}

Layout PublisherCore::layout_for(const StreamFormat& format) const {
  return format.layout(stream_.gpu != nullptr);
}

void PublisherCore::check_usable() const {
  if (closed_) throw Error(Errc::Closed, "The publisher is closed.");
  if (failure_) throw Error(*failure_);
}

void PublisherCore::set_format(const StreamFormat& format) {
  const Lock lock(mutex_);
  check_usable();
  if (format_ && format_->caps() == format.caps()) return;
  format_ = std::make_shared<const StreamFormat>(format);
  consumers_.set_format(format_, stream_id_);
  after_change();
}

void PublisherCore::expect_frames(uint64_t count) {
  const Lock lock(mutex_);
  check_usable();
  if (options_.history >= 0 || !format_) return;
  const uint64_t frame_bytes = SlotPool::slot_bytes(layout_for(*format_).size);
  if (count > options_.memory_budget / frame_bytes) {
    throw budget_error("the stream, which has about " + std::to_string(count) + " frames of " +
                       byte_count_text(frame_bytes) + " and needs about " +
                       byte_count_text(std::min(count, UINT64_MAX / frame_bytes) * frame_bytes));
  }
  stream_.pool->expect_frames(count);
}

std::shared_ptr<PublishedFrame> PublisherCore::stamp(FrameInfo info, const Layout& layout) {
  check_limit(info.metas.size(), limits::kMetaBytes, "A frame's metas");
  auto frame = std::make_shared<PublishedFrame>();
  frame->layout = layout;
  frame->format = format_;
  frame->info = std::move(info);
  frame->info.index = next_index_++;
  if (frame->info.clock_time == kNone) frame->info.clock_time = monotonic_ns();
  return frame;
}

uint64_t PublisherCore::publish(OutgoingFrame outgoing) {
  std::optional<DeferredFrame>
      superseded;  // It holds the caller's things, so it goes after the lock.
  const Lock lock(mutex_);
  check_usable();
  if (!format_ || !outgoing.slot || outgoing.slot->pool() != stream_.pool.get() ||
      outgoing.layout.size > outgoing.slot->size() || !format_->fits(outgoing.layout)) {
    throw Error(Errc::InvalidArgument,
                "The frame does not match the publisher's format. Acquire it from this publisher, "
                "after setting the format.");
  }
  const auto frame = stamp(std::move(outgoing.info), outgoing.layout);
  frame->slot = std::move(outgoing.slot);
  superseded.swap(unwatched_);
  if (outgoing.copied) ++stream_.copied;
  if (outgoing.written.empty()) {
    submit({Pending::Kind::Frame, frame, {}, true});
  } else {
    // In this order, so that a failure to watch the fence leaves nothing pending for ever.
    when_written(frame, std::move(outgoing.written), std::move(outgoing.source));
    submit({Pending::Kind::Frame, frame, {}, false});
  }
  stream_.pool->set_frame_size(frame->slot->size());
  return frame->info.index;
}

bool PublisherCore::publish_deferred(const FrameInfo& info, const Publisher::CopyFunction& paint) {
  std::optional<DeferredFrame> superseded;
  const Lock lock(mutex_);
  check_usable();
  if (!format_ || options_.history != 0 || consumers_.clients() > 0 || !pending_.empty()) {
    return false;
  }
  superseded = DeferredFrame{stamp(info, layout_for(*format_)),
                             std::make_shared<const Publisher::CopyFunction>(paint)};
  superseded.swap(unwatched_);
  newest_.reset();
  stream_.announced = next_index_;
  stream_.finished = false;
  stream_.failure.clear();
  stream_.pool->set_frame_size(layout_for(*format_).size);
  return true;
}

void PublisherCore::drop_deferred() {
  std::optional<DeferredFrame> superseded;
  const Lock lock(mutex_);
  superseded.swap(unwatched_);
}

void PublisherCore::send_event(Event event) {
  check_limit(event.text.size(), limits::kEventBytes, "An event");
  check_limit(event.sticky_key.size(), limits::kTextBytes, "An event's name");
  const Lock lock(mutex_);
  check_usable();
  submit({Pending::Kind::Event, nullptr, std::move(event), true});
}

void PublisherCore::forget_events(const std::string& prefix) {
  const Lock lock(mutex_);
  std::erase_if(sticky_events_, [&](const auto& event) { return event.key.starts_with(prefix); });
}

void PublisherCore::finish(const std::string& failure) {
  const Lock lock(mutex_);
  check_usable();
  submit({Pending::Kind::Finish, nullptr, {0, {}, failure.substr(0, limits::kTextBytes)}, true});
}

void PublisherCore::submit(Pending pending) {
  if (!pending.ready || !pending_.empty()) {
    pending_.push_back(std::move(pending));
    return;
  }
  announce(pending);
  service();
  after_change();
}

void PublisherCore::when_written(const std::shared_ptr<PublishedFrame>& frame, Fence written,
                                 std::shared_ptr<void> source) {
  // The action holds the frame so that its memory outlives the write, even past close().
  stream_.fences->add(std::move(written), [weak = weak_from_this(), frame,
                                           source = std::move(source)](const Error* failure) {
    if (const auto self = weak.lock()) self->on_written(*frame, failure);
  });
}

void PublisherCore::on_written(const PublishedFrame& frame, const Error* failure) {
  const Lock lock(mutex_);
  const auto entry = std::ranges::find_if(
      pending_, [&](const Pending& pending) { return pending.frame.get() == &frame; });
  if (entry == pending_.end()) return;
  if (failure != nullptr) {
    // The frame stays pending, so that nothing behind it, least of all the end, is announced.
    failure_ = *failure;
  } else {
    entry->ready = true;
  }
  for (; !pending_.empty() && pending_.front().ready; pending_.pop_front()) {
    announce(pending_.front());
  }
  service();
  after_change();
}

void PublisherCore::announce(const Pending& pending) {
  switch (pending.kind) {
    case Pending::Kind::Frame:
      return announce_frame(pending.frame);
    case Pending::Kind::Event:
      return announce_event(pending.event);
    case Pending::Kind::Finish:
      return pending.event.text.empty() ? set_finished(true) : announce_failure(pending.event.text);
  }
}

void PublisherCore::announce_frame(const FrameRef& frame) {
  set_finished(false);
  stream_.failure.clear();
  // A frame that was left unwritten and then found no memory has no slot.
  if (!frame->slot) return;
  consumers_.each_link([&](ConsumerConnection& link) {
    if (link.is_active()) link.offer_frame(frame);
  });
  is_prompt_.store(Clock::now() - room_given_at_ < time_limits::kEarlyWakeLead,
                   std::memory_order_relaxed);
  newest_ = frame;
  stream_.announced = frame->info.index + 1;
  if (options_.history == 0) return;
  stream_.history.push_back(frame);
  if (options_.history > 0 && std::cmp_greater(stream_.history.size(), options_.history)) {
    stream_.history.pop_front();
  }
}

void PublisherCore::announce_event(const Event& event) {
  const auto message = std::make_shared<const Bytes>(wire::encode(event));
  consumers_.each_link([&](ConsumerConnection& link) {
    if (link.is_active()) link.offer_event(message);
  });
  if (event.sticky_key.empty()) return;
  const auto known = std::ranges::find(sticky_events_, event.sticky_key, &StickyEvent::key);
  if (known != sticky_events_.end()) {
    known->message = message;
  } else if (sticky_events_.size() < limits::kStickyEvents) {
    sticky_events_.push_back({event.sticky_key, message});
  } else {
    warn("The stream has more than " + std::to_string(limits::kStickyEvents) +
         " kinds of sticky event. Consumers that join later will miss the newest kinds.");
  }
}

void PublisherCore::announce_failure(const std::string& failure) {
  stream_.failure = failure;
  stream_.finished = false;
  consumers_.each_link([&](ConsumerConnection& link) {
    if (link.is_active()) link.end(wire::EndReason::Failed, failure);
  });
  consumers_.greet();
}

void PublisherCore::set_finished(bool finished) {
  if (std::exchange(stream_.finished, finished) == finished) return;
  consumers_.each_link([](ConsumerConnection& link) {
    if (link.is_active()) link.on_finished_changed();
  });
  consumers_.greet();
}

void PublisherCore::on_joined(ConsumerConnection& link) {
  if (!stream_.failure.empty()) return link.end(wire::EndReason::Failed, stream_.failure);
  for (const StickyEvent& event : sticky_events_) link.offer_event(event.message);
  if (newest_) link.offer_frame(newest_);
  if (unwatched_) {
    // It takes its place in line now, so that later frames and the end stay behind it.
    pending_.push_back({Pending::Kind::Frame, unwatched_->frame, {}, false});
    if (std::exchange(stream_.finished, false)) {
      pending_.push_back({Pending::Kind::Finish, nullptr, {}, true});
    }
    run_cleanup([self = shared_from_this(), unwatched = std::move(*unwatched_)] {
      self->paint_late(unwatched);
    });
    unwatched_.reset();
  }
  if (stream_.finished) link.on_finished_changed();
}

void PublisherCore::paint_late(const DeferredFrame& unwatched) {
  PublishedFrame& frame = *unwatched.frame;
  try {
    frame.slot = stream_.pool->acquire(frame.layout.size);
    if (!frame.slot) return on_written(frame, nullptr);
    Fence written = (*unwatched.paint)({frame.slot->data(), stream_.gpu != nullptr, frame.layout});
    {
      const Lock lock(mutex_);
      ++stream_.copied;
    }
    if (written.empty()) return on_written(frame, nullptr);
    when_written(unwatched.frame, std::move(written),
                 std::const_pointer_cast<Publisher::CopyFunction>(unwatched.paint));
  } catch (const Error& error) {
    on_written(frame, &error);
  }
}

void PublisherCore::service() {
  consumers_.each_link([](ConsumerConnection& link) { link.service(); });
}

// The caller must hold a reference, because this may drop the one that let us linger.
void PublisherCore::after_change() {
  consumers_.tidy();
  if (waiters_ > 0) changed_.notify_all();
  const unsigned clients = consumers_.clients();
  if (std::exchange(reported_clients_, clients) != clients && options_.on_clients_changed) {
    stream_.loop->post(options_.on_clients_changed);
  }
  if (consumers_.empty()) lingering_.reset();
}

void PublisherCore::warn(std::string text) {
  if (!options_.on_warning || text == last_warning_) return;
  last_warning_ = text;
  stream_.loop->post([report = options_.on_warning, text = std::move(text)] { report(text); });
}

unsigned PublisherCore::clients() {
  const Lock lock(mutex_);
  return consumers_.clients();
}

PublisherStats PublisherCore::stats() {
  const Lock lock(mutex_);
  PublisherStats stats = report();
  after_change();
  return stats;
}

PublisherStats PublisherCore::report() {
  service();
  PublisherStats stats;
  stats.transport = stream_.transport;
  if (format_) stats.caps = format_->caps();
  stats.finished = stream_.finished;
  stats.published = next_index_;
  stats.copied = stream_.copied;
  const SlotPool::Usage usage = stream_.pool->usage();
  stats.regions = usage.regions;
  stats.bytes = usage.bytes;
  stats.history = stream_.history.size();
  consumers_.add_stats(stats);
  return stats;
}

}  // namespace cudaipc
