#include <algorithm>
#include <deque>
#include <set>
#include <variant>

#include "base/limits.hpp"
#include "base/time_limits.hpp"
#include "session/consumer/end_error.hpp"
#include "session/consumer/live_connection.hpp"
#include "transport/shared_queue.hpp"

namespace cudaipc {
namespace {

using wire::EndReason;
using wire::Type;

// Counted for each message beside its bytes, so that many small ones also fill the backlog.
constexpr size_t kMessageOverhead = 256;

// Frames come through the SharedQueue and all else through the socket. Each frame says how many
// socket messages come before it, which puts the two back in order. LiveConnection says who owns
// and calls it.
class NativeLiveConnection final : public LiveConnection {
 public:
  NativeLiveConnection(Channel channel, Setup setup, const SubscriberOptions& options,
                       std::shared_ptr<const Fd> doorbell)
      : LiveConnection(std::move(channel), std::move(setup)),
        hello_(make_hello(options.delivery)),
        doorbell_(std::move(doorbell)) {
    hello_.buffer_size = options.buffer_size;
    hello_.min_interval = interval_for(options.max_rate);
    hello_.wants_events = options.wants_events;
  }

  void join() override {
    const Lock lock(mutex_);
    if (doorbell_) send(wire::encode(hello_), std::move(doorbell_));
  }

  Pulled pull() override {
    if (!std::exchange(has_pulled_, true)) {
      gpu();
      join();
    }
    poll_releases();
    Lock lock(mutex_);
    watched_queue_ = nullptr;
    while (!failure_) {
      const bool more_frames = take_next();
      if (!ordered_.empty() &&
          (taken_ ? ordered_.front().number <= taken_->record.place.messages_before
                  : !more_frames)) {
        if (auto pulled = apply_next_ordered()) return std::move(*pulled);
      } else if (taken_ && messages_ >= taken_->record.place.messages_before) {
        ValidatedFrame validated = validate_taken();
        lock.unlock();
        return {received_as(make_frame(std::move(validated)))};
      } else {
        if (!taken_ && may_borrow() && queue_) watched_queue_ = &*queue_;
        return {};
      }
    }
    throw Error(*failure_);
  }

  [[nodiscard]] bool has_frame() const override {
    return watched_queue_ != nullptr && watched_queue_->has_records();
  }

  void prepare_to_sleep(bool wake_early) override {
    if (watched_queue_ != nullptr) watched_queue_->consumer_will_sleep(wake_early);
  }

 private:
  struct Taken {
    wire::FrameRecord record;
    uint64_t loan = 0;
  };

  // A socket message that waits for its place among the frames.
  struct OrderedMessage {
    uint64_t number = 0;
    size_t bytes = 0;
    std::variant<FormatRef, Event, wire::Metas, wire::End> body;
  };

  void on_message(const wire::Message& message) override {
    if (failure_) return;
    if (message.type == Type::Eos && !queue_) {
      // The producer stopped before it had read our Hello.
      on_end({EndReason::Stopped, 0, 0, {}});
    } else if (message.type == Type::End) {
      on_end(wire::decode<wire::End>(message.payload));
    } else if (message.type == Type::Welcome && !queue_) {
      const auto welcome = wire::decode<wire::Welcome>(message.payload);
      queue_.emplace(channel_.take_fd(),
                     SharedQueue::Shape{welcome.record_bytes, welcome.release_slots});
      messages_ = 0;
    } else if (!queue_ || !wire::is_native(message.type) || message.type == Type::Welcome) {
      throw_malformed("it sent a message out of turn");
    } else if (message.type == Type::Format) {
      add_ordered(message.wire_size, parse_caps(wire::decode<wire::Format>(message.payload).caps));
    } else if (message.type == Type::Event) {
      add_ordered(message.wire_size, wire::decode<Event>(message.payload));
    } else if (message.type == Type::Metas) {
      add_ordered(message.wire_size, wire::decode<wire::Metas>(message.payload));
      ++ordered_metas_;
      if (hello_.delivery == Delivery::Latest) forget_stale_metas();
    } else if (message.type == Type::Resume) {
      last_end_.reset();
    }
  }

  void add_ordered(size_t bytes, decltype(OrderedMessage::body) body) {
    ordered_.push_back({messages_, bytes + kMessageOverhead, std::move(body)});
    ordered_bytes_ += ordered_.back().bytes;
    // The producer then holds back, and a latest consumer's frames are dropped at its end.
    if (ordered_bytes_ > limits::kBacklogBytes) channel_.pause_reading(true);
  }

  // When the producer drops a frame, its metas have been sent already, and would fill the backlog.
  // At most buffer_size of them can belong to queued frames, and one more to the frame that we have
  // taken, so older ones are removed.
  void forget_stale_metas() {
    if (ordered_metas_ <= hello_.buffer_size + 1) return;
    const auto oldest = std::ranges::find_if(ordered_, [this](const OrderedMessage& message) {
      return std::holds_alternative<wire::Metas>(message.body) &&
             (!taken_ || message.number != taken_->record.place.messages_before);
    });
    if (oldest != ordered_.end()) remove_ordered(oldest);
  }

  OrderedMessage remove_ordered(const std::deque<OrderedMessage>::iterator& place) {
    OrderedMessage message = std::move(*place);
    ordered_.erase(place);
    ordered_bytes_ -= message.bytes;
    if (std::holds_alternative<wire::Metas>(message.body)) --ordered_metas_;
    if (ordered_bytes_ < limits::kBacklogBytes / 2) channel_.pause_reading(false);
    return message;
  }

  void on_end(wire::End end) {
    if (end.reason > EndReason::Failed) {
      count_dropped_before(end.offered);
      fail(error_for(end, setup_.address));
      return;
    }
    last_end_ = end;
    const size_t bytes = end.text.size();
    add_ordered(bytes, std::move(end));
  }

  void on_hang_up() override {
    const bool crashed = !last_end_;
    // The driver promises nothing of legacy memory whose producer may have exited.
    const bool keep = setup_.greeting.transport != Transport::Legacy &&
                      (!crashed || hello_.delivery == Delivery::Lossless);
    if (taken_) {
      remaining_.push_back(std::move(*std::exchange(taken_, std::nullopt)));
      --borrowed_;
    }
    while (auto taken = take_from_queue()) {
      if (remaining_.size() > limits::kBufferSize) throw_malformed("its queue has no end");
      remaining_.push_back(std::move(*taken));
    }
    // A frame whose caps or region never arrived cannot be read.
    while (!remaining_.empty() &&
           (!keep || remaining_.back().record.place.messages_before > messages_)) {
      unread_before_ = std::max(unread_before_, remaining_.back().record.place.sequence + 1);
      remaining_.pop_back();
    }
    if (crashed && remaining_.empty()) return fail(producer_lost(setup_.address));

    std::set<uint64_t> needed;
    for (const Taken& taken : remaining_) needed.insert(taken.record.place.region);
    std::erase_if(regions_, [&](const auto& region) { return !needed.contains(region.first); });
    if (!crashed) {
      if (last_end_->reason == EndReason::Finished)
        on_end({EndReason::Stopped, last_end_->offered, last_end_->next_index, {}});
      return;
    }
    // A consumer that is not reading must not keep the dead producer's memory.
    read_after_crash_timer_ = loop_->call_at(Clock::now() + time_limits::kReadAfterCrash,
                                             [this, weak = weak_from_this()] {
                                               const auto self = weak.lock();
                                               if (!self) return;
                                               const Lock lock(mutex_);
                                               fail(producer_lost(setup_.address));
                                             });
  }

  void on_failure() override {
    if (failure_ && failure_->code() != Errc::Closed) {
      if (taken_) count_dropped_before(taken_->record.place.sequence + 1);
      if (!remaining_.empty()) count_dropped_before(remaining_.back().record.place.sequence + 1);
      count_dropped_before(unread_before_);
    }
    if (taken_) {
      --borrowed_;
      return_loan(std::exchange(taken_, std::nullopt)->loan);
    }
    remaining_.clear();
    ordered_.clear();
    channel_.pause_reading(false);
    if (!doorbell_) send(wire::frame_message(Type::Leave));
    doorbell_.reset();
  }

  void return_loan(uint64_t loan) override {
    if (!queue_) return;
    queue_->release(loan);
    wake_producer();
  }

  void wake_producer() {
    if (queue_ && queue_->producer_needs_waking()) send(wire::frame_message(Type::Wake));
  }

  std::optional<Taken> take_from_queue() {
    const auto loan = queue_ ? queue_->take(record_) : std::nullopt;
    if (!loan) return std::nullopt;
    return Taken{wire::decode<wire::FrameRecord>(record_), *loan};
  }

  // Fills taken_ if it can. Returns whether there is a frame, taken or not.
  bool take_next() {
    if (taken_) return true;
    if (hung_up_ && remaining_.empty() && !last_end_) fail(producer_lost(setup_.address));
    if (!may_borrow()) return hung_up_ ? !remaining_.empty() : queue_ && queue_->has_records();
    if (!hung_up_) {
      taken_ = take_from_queue();
      if (!taken_) return queue_ && queue_->has_records();
      wake_producer();
    } else if (!remaining_.empty()) {
      taken_ = std::move(remaining_.front());
      remaining_.pop_front();
    }
    if (taken_) ++borrowed_;
    return taken_.has_value();
  }

  std::optional<Pulled> apply_next_ordered() {
    OrderedMessage message = remove_ordered(ordered_.begin());
    if (auto* format = std::get_if<FormatRef>(&message.body)) {
      format_ = std::move(*format);
    } else if (auto* metas = std::get_if<wire::Metas>(&message.body)) {
      metas_ = std::move(metas->bytes);
    } else if (auto* event = std::get_if<Event>(&message.body)) {
      Pulled pulled{received_as(Received::Kind::Event)};
      pulled.received.event = std::move(*event);
      return pulled;
    } else {
      return apply_end(std::get<wire::End>(message.body));
    }
    return std::nullopt;
  }

  std::optional<Pulled> apply_end(const wire::End& end) {
    const bool frames_missing = end.offered > next_sequence_;
    count_dropped_before(end.offered);
    if (ConsumerCounters& counters = *setup_.counters;
        has_had_frame_ && end.next_index > counters.next_index) {
      counters.skipped += end.next_index - counters.next_index.exchange(end.next_index);
    }
    if (end.reason == EndReason::Failed) {
      fail(error_for(end, setup_.address));
      return std::nullopt;
    }
    if (frames_missing && hello_.delivery == Delivery::Lossless &&
        end.reason == EndReason::Finished) {
      // The stream ended cleanly, but we lack some of it, so this must not pass for EOS. While the
      // socket is open, an eviction that gives the reason is on its way.
      if (hung_up_) {
        fail(Error(Errc::ProducerLost,
                   "Lost the producer at " + setup_.address.quoted() +
                       ": it exited before this consumer had read its last frames. Use "
                       "ipc-mode=mmap, whose frames outlive it, or raise its max-stall-ms."));
      }
      return std::nullopt;
    }
    return Pulled{received_as(Received::Kind::EndOfStream), end.reason == EndReason::Stopped};
  }

  // Counts the frames up to `sequence` that never arrived.
  uint64_t count_dropped_before(uint64_t sequence) {
    if (sequence <= next_sequence_) return 0;
    const uint64_t lost = sequence - std::exchange(next_sequence_, sequence);
    setup_.counters->dropped += lost;
    if (has_had_frame_) setup_.counters->next_index += lost;
    return lost;
  }

  ValidatedFrame validate_taken() {
    const wire::FramePlace place = taken_->record.place;
    if (place.sequence < next_sequence_) throw_malformed("its frames are out of order");
    ValidatedFrame validated = validate(std::move(taken_->record), format_);
    validated.loan = std::exchange(taken_, std::nullopt)->loan;
    if (place.metas_apart) validated.info.metas = std::exchange(metas_, {});

    ConsumerCounters& counters = *setup_.counters;
    const uint64_t lost = count_dropped_before(place.sequence);
    const uint64_t expected = counters.next_index + (has_had_frame_ ? 0 : lost);
    const uint64_t unexplained = validated.info.index - std::min(validated.info.index, expected);
    const uint64_t stream = setup_.greeting.offer->stream;
    if (has_had_frame_) {
      counters.skipped += unexplained;
    } else if (counters.stream.exchange(stream) == stream) {
      counters.dropped += unexplained;
    }
    validated.after_gap =
        !std::exchange(has_had_frame_, true) || validated.info.index != last_index_ + 1;
    last_index_ = validated.info.index;
    counters.next_index = last_index_ + 1;
    ++next_sequence_;
    return validated;
  }

  wire::Hello hello_;
  std::shared_ptr<const Fd> doorbell_;  // Until it has been sent.
  std::optional<SharedQueue> queue_;
  std::deque<OrderedMessage> ordered_;
  size_t ordered_bytes_ = 0;
  size_t ordered_metas_ = 0;
  std::optional<wire::End> last_end_;  // Unless the stream has resumed since.

  std::optional<Taken> taken_;
  std::deque<Taken> remaining_;  // What was in the queue when the producer went.
  uint64_t unread_before_ = 0;
  EventLoop::Watch read_after_crash_timer_;
  Bytes record_;
  FormatRef format_;
  Bytes metas_;
  uint64_t next_sequence_ = 0;
  uint64_t last_index_ = 0;
  bool has_had_frame_ = false;

  // The reading thread's own.
  bool has_pulled_ = false;
  SharedQueue* watched_queue_ = nullptr;
};

}  // namespace

std::shared_ptr<LiveConnection> make_native_live_connection(Channel channel,
                                                            ProducerConnection::Setup setup,
                                                            const SubscriberOptions& options,
                                                            std::shared_ptr<const Fd> doorbell) {
  return std::make_shared<NativeLiveConnection>(std::move(channel), std::move(setup), options,
                                                std::move(doorbell));
}

}  // namespace cudaipc
