#include "base/limits.hpp"
#include "session/producer/native_consumer.hpp"
#include "session/rate_limit.hpp"
#include "transport/doorbell.hpp"
#include "transport/shared_queue.hpp"

namespace cudaipc {
namespace {

// Leaves room in a record for its fixed fields.
constexpr size_t kLargestQueuedMetas = SharedQueue::kLargestRecord - 256;

// A consumer that follows the stream, through a SharedQueue. ConsumerConnection says who owns and
// calls it.
class LiveConsumer final : public NativeConsumer {
 public:
  LiveConsumer(ProducerContext& context, Channel& channel, int pid, const wire::Hello& hello)
      : NativeConsumer(
            context, channel, pid, hello,
            [this](uint64_t begin, uint64_t end) { return queue_->take_back(begin, end); }),
        doorbell_(channel.take_fd()),
        rate_(hello.min_interval),
        wants_every_frame_(hello.min_interval == 0),
        wants_events_(hello.wants_events) {
    check_doorbell(doorbell_);
    const auto shape =
        SharedQueue::Shape::for_consumer(hello.buffer_size, hello.max_held + limits::kSpareLoans);
    auto memfd = std::make_shared<Fd>(make_sealed_memfd("cudaipc-queue", shape.total_bytes()));
    queue_.emplace(*memfd, shape);
    wire::Welcome welcome = make_welcome();
    welcome.record_bytes = shape.record_bytes;
    welcome.release_slots = shape.release_slots;
    channel.send(wire::encode(welcome), std::move(memfd));
  }

  bool wake_early() override {
    if (!queue_->consumer_needs_early_waking()) return false;
    ring_doorbell(doorbell_);
    return true;
  }

  void offer_frame(const FrameRef& frame) override {
    if (!rate_.admits(frame->info.clock_time)) return;
    newest_format_ = frame->format.get();
    ledger_.offer(frame);
    post();
  }

  void offer_event(const SharedMessage& event) override {
    if (wants_events_) add_message(event);
  }

  void count_missed_frames(uint64_t count) override {
    if (wants_every_frame_) ledger_.drop_unoffered(count);
  }

  void on_finished_changed() override {
    add_message(std::make_shared<Bytes>(
        context_.history.finished()
            ? wire::encode(wire::End{
                  wire::EndReason::Finished, ledger_.offered(), context_.history.count(), {}})
            : wire::frame_message(wire::Type::Resume)));
  }

  void service() override {
    collect_releases();
    post();
    if (!needs_wake_ups()) return;
    queue_->producer_will_sleep();
    collect_releases();
    post();
  }

  void end(wire::EndReason reason, const std::string& text) override {
    messages_.clear();
    NativeConsumer::end(reason, text);
  }

  [[nodiscard]] bool is_safe_from_exit() const override {
    if (exit_would_spoil_held_frames()) return false;
    if (!is_active()) return true;
    // A frame that waits in a latest consumer's queue outlives us, unless its memory is legacy.
    const bool may_leave_posted =
        delivery() == Delivery::Latest && context_.transport != Transport::Legacy;
    const bool taken = may_leave_posted ? ledger_.next_waiting() == nullptr : ledger_.queued() == 0;
    return taken && messages_.empty() && channel_.unsent_bytes() == 0;
  }

 private:
  // A message that belongs between two frames.
  struct OrderedMessage {
    uint64_t next_sequence;
    SharedMessage message;
  };

  void collect_releases() override {
    if (loans_are_abandoned()) return;
    // The position is read before the releases, so that the count of held frames is never too high.
    const uint64_t taken = queue_->taken_position();
    while (const auto loan = queue_->next_release()) release(*loan);
    ledger_.taken_through(taken);
    check_loan_limit();
  }

  [[nodiscard]] bool loans_are_abandoned() const {
    return has_ended() && !queue_outlives_producer_;
  }

  // Whether the consumer must wake us when it takes or releases a frame. Normally it need not,
  // because its releases are collected with the next frame.
  [[nodiscard]] bool needs_wake_ups() const {
    if (loans_are_abandoned()) return false;
    const auto& loans = ledger_.held().empty() ? ledger_.posted() : ledger_.held();
    const bool old_regions_on_loan =
        !loans.empty() && loans.front().frame->format.get() != newest_format_;
    return context_.producer_is_waiting || !is_active() || ledger_.next_waiting() != nullptr ||
           old_regions_on_loan;
  }

  void add_message(SharedMessage message) {
    message_bytes_ += message->size();
    messages_.push_back({ledger_.offered(), std::move(message)});
    post();
    if (message_bytes_ > limits::kBacklogBytes) {
      throw Error(Errc::Evicted, "It has left more than " + byte_count_text(limits::kBacklogBytes) +
                                     " of events unread. Keep it reading, or send fewer events.");
    }
  }

  void post() {
    bool posted = false;
    while (is_active() && channel_.unsent_bytes() == 0) {
      const LoanLedger::Entry* next = ledger_.next_waiting();
      if (!messages_.empty() &&
          (next == nullptr || messages_.front().next_sequence <= next->sequence)) {
        message_bytes_ -= messages_.front().message->size();
        send(*messages_.front().message);
        messages_.pop_front();
      } else if (next != nullptr && post_frame(*next)) {
        posted = true;
      } else {
        break;
      }
    }
    if (posted && queue_->consumer_needs_waking()) ring_doorbell(doorbell_);
  }

  bool post_frame(const LoanLedger::Entry& entry) {
    const PublishedFrame& frame = *entry.frame;
    const uint64_t begin = queue_->write_position();
    const uint64_t oldest = ledger_.posted().empty() ? begin : ledger_.posted().front().begin;
    if (!queue_->has_room(SharedQueue::kLargestRecord, oldest) || !send_prerequisites(frame))
      return false;
    const Bytes& metas = metas_of(frame);
    const bool metas_apart = metas.size() > kLargestQueuedMetas;
    if (metas_apart) send(wire::encode(wire::Metas{metas}));
    wire::FramePlace place = place_of(frame, entry.sequence);
    place.metas_apart = metas_apart;
    wire::encode_record(place, frame.info, metas, record_);
    queue_->push(record_);
    ledger_.post(begin, queue_->write_position());
    return true;
  }

  Fd doorbell_;
  std::optional<SharedQueue> queue_;
  RateLimit rate_;
  bool wants_every_frame_;
  bool wants_events_;
  const StreamFormat* newest_format_ = nullptr;  // Only ever compared.
  std::deque<OrderedMessage> messages_;
  size_t message_bytes_ = 0;
  Bytes record_;
};

}  // namespace

std::unique_ptr<ConsumerConnection> make_live_consumer(ProducerContext& context, Channel& channel,
                                                       int pid, const wire::Hello& hello) {
  return std::make_unique<LiveConsumer>(context, channel, pid, hello);
}

}  // namespace cudaipc
