#include "base/limits.hpp"
#include "session/producer/native_consumer.hpp"
#include "session/rate_limit.hpp"
#include "transport/doorbell.hpp"
#include "transport/shared_queue.hpp"

namespace cudaipc {
namespace {

// Leaves room in a record for its fixed fields.
constexpr size_t kLargestQueuedMetas = SharedQueue::kLargestRecord - 256;

// A consumer that follows the stream, through a SharedQueue.
class LiveConsumer final : public NativeConsumer {
 public:
  LiveConsumer(StreamState& stream, Channel& channel, int pid, const wire::Hello& hello)
      : NativeConsumer(
            stream, channel, pid, hello,
            [this](uint64_t begin, uint64_t end) { return queue_->take_back(begin, end); }),
        doorbell_(channel.take_fd()),
        rate_(hello.min_interval),
        wants_events_(hello.wants_events) {
    check_doorbell_button(doorbell_);
    const auto shape =
        SharedQueue::Shape::for_consumer(hello.buffer_size, hello.max_held + limits::kSpareLoans);
    auto memfd = std::make_shared<Fd>(make_sealed_memfd("cudaipc-queue", shape.total_bytes()));
    queue_.emplace(*memfd, shape);
    wire::Welcome welcome;
    welcome.record_bytes = shape.record_bytes;
    welcome.release_slots = shape.release_slots;
    welcome.history = stream.history_limit;
    channel.send(wire::encode(welcome), std::move(memfd));
  }

  bool wake_early() override {
    if (!queue_->consumer_needs_early_waking()) return false;
    press_doorbell(doorbell_);
    return true;
  }

  void offer_frame(const FrameRef& frame) override {
    if (!rate_.admits(frame->info.clock_time)) return;
    newest_format_ = frame->format.get();
    ledger_.offer(frame);
    post();
  }

  void offer_event(const SharedMessage& event) override {
    if (wants_events_) add_note(event);
  }

  void on_finished_changed() override {
    add_note(std::make_shared<Bytes>(
        stream_.finished ? wire::encode(wire::End{
                               wire::EndReason::Finished, ledger_.offered(), stream_.announced, {}})
                         : wire::frame_message(wire::Type::Resume)));
  }

  void service() override {
    collect();
    post();
    if (!needs_news()) return;
    queue_->producer_will_sleep();
    collect();
    post();
  }

  void end(wire::EndReason reason, const std::string& text) override {
    notes_.clear();
    NativeConsumer::end(reason, text);
  }

  [[nodiscard]] bool is_safe_from_exit() const override {
    if (exit_would_spoil_held_frames()) return false;
    if (!is_active()) return true;
    // A frame that waits in a latest consumer's queue outlives us, unless its memory is legacy.
    const bool may_leave_posted =
        delivery() == Delivery::Latest && stream_.transport != Transport::Legacy;
    const bool taken = may_leave_posted ? ledger_.next_waiting() == nullptr : ledger_.queued() == 0;
    return taken && notes_.empty() && channel_.unsent_bytes() == 0;
  }

 private:
  // A message that belongs between two frames.
  struct Note {
    uint64_t next_sequence;
    SharedMessage message;
  };

  void collect() override {
    if (is_written_off()) return;
    // Read first: together with the later releases, it never overstates what is held.
    const uint64_t taken = queue_->taken_position();
    while (const auto loan = queue_->next_release()) release(*loan);
    ledger_.taken_through(taken);
    check_loan_limit();
  }

  [[nodiscard]] bool is_written_off() const { return has_ended() && !queue_outlives_us_; }

  // Normally releases are picked up with the next frame, and cost no wake-up.
  [[nodiscard]] bool needs_news() const {
    if (is_written_off()) return false;
    const auto& loans = ledger_.held().empty() ? ledger_.posted() : ledger_.held();
    const bool old_regions_on_loan =
        !loans.empty() && loans.front().frame->format.get() != newest_format_;
    return stream_.somebody_waits || !is_active() || ledger_.next_waiting() != nullptr ||
           old_regions_on_loan;
  }

  void add_note(SharedMessage message) {
    note_bytes_ += message->size();
    notes_.push_back({ledger_.offered(), std::move(message)});
    post();
    if (note_bytes_ > limits::kBacklogBytes) {
      throw Error(Errc::Evicted, "It has left more than " + byte_count_text(limits::kBacklogBytes) +
                                     " of events unread. Keep it reading, or send fewer events.");
    }
  }

  void post() {
    bool posted = false;
    while (is_active() && channel_.unsent_bytes() == 0) {
      const LoanLedger::Entry* next = ledger_.next_waiting();
      if (!notes_.empty() && (next == nullptr || notes_.front().next_sequence <= next->sequence)) {
        note_bytes_ -= notes_.front().message->size();
        send(*notes_.front().message);
        notes_.pop_front();
      } else if (next != nullptr && post_frame(*next)) {
        posted = true;
      } else {
        break;
      }
    }
    if (posted && queue_->consumer_needs_waking()) press_doorbell(doorbell_);
  }

  bool post_frame(const LoanLedger::Entry& entry) {
    const PublishedFrame& frame = *entry.frame;
    const uint64_t begin = queue_->write_position();
    const uint64_t oldest = ledger_.posted().empty() ? begin : ledger_.posted().front().begin;
    if (!queue_->has_room(SharedQueue::kLargestRecord, oldest) || !introduce(frame)) return false;
    const bool metas_apart = frame.info.metas.size() > kLargestQueuedMetas;
    if (metas_apart) send(wire::encode(wire::Metas{frame.info.metas}));
    wire::FramePlace place = place_of(frame, entry.sequence);
    place.metas_apart = metas_apart;
    wire::encode_record(place, frame.info, record_);
    queue_->push(record_);
    ledger_.post(begin, queue_->write_position());
    return true;
  }

  Fd doorbell_;
  std::optional<SharedQueue> queue_;
  RateLimit rate_;
  bool wants_events_;
  const StreamFormat* newest_format_ = nullptr;  // Only ever compared.
  std::deque<Note> notes_;
  size_t note_bytes_ = 0;
  Bytes record_;
};

}  // namespace

std::unique_ptr<ConsumerConnection> make_live_consumer(StreamState& stream, Channel& channel,
                                                       int pid, const wire::Hello& hello) {
  return std::make_unique<LiveConsumer>(stream, channel, pid, hello);
}

}  // namespace cudaipc
