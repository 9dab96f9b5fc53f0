#include <algorithm>
#include <deque>

#include "base/limits.hpp"
#include "base/log.hpp"
#include "session/producer/native_consumer.hpp"
#include "session/producer/pin_set.hpp"

namespace cudaipc {
namespace {

// Neighbouring frames are described only until this much waits to be sent.
constexpr size_t kNeighbourBytes = size_t{256} << 10;

// Serves the frames of a FrameSource to a consumer that asks for them by index, and answers in the
// order of its requests. ConsumerConnection says who owns and calls it.
class StoreConsumer final : public NativeConsumer {
 public:
  StoreConsumer(ProducerContext& context, Channel& channel, int pid, const wire::Hello& hello)
      : NativeConsumer(context, channel, pid, hello, {}), source_(*context.served) {
    if (context.history.limit() == 0) {
      throw Error(Errc::Refused, "It keeps no frames by index. Set history on the sink.");
    }
    channel.send(wire::encode(make_welcome()));
    send_progress();
  }

  void on_message(const wire::Message& message) override {
    if (message.type == wire::Type::Await) {
      awaited_ = wire::decode<wire::Await>(message.payload).value;
    } else if (message.type == wire::Type::Fetch) {
      add_fetch({wire::decode<wire::Fetch>(message.payload).value});
    } else if (message.type == wire::Type::FetchMany && has_feature(wire::kFeatureFetchMany)) {
      add_fetch(wire::decode<wire::FetchMany>(message.payload).indices);
    } else if (message.type == wire::Type::Release) {
      if (!has_ended()) release(wire::decode<wire::Release>(message.payload).value);
    } else if (!has_feature(wire::kFeaturePins) || !is_active() || !on_pin_message(message)) {
      NativeConsumer::on_message(message);
      if (!is_active()) pins_.clear();
    }
  }

  void offer_frame(const FrameRef& frame) override { pins_.on_frame(frame); }

  [[nodiscard]] size_t frames_kept() const override {
    return ledger_.outstanding() + pins_.frames();
  }

  void service() override {
    while (is_active() && channel_.unsent_bytes() == 0) {
      if (progress_is_due()) {
        awaited_.reset();
        send_progress();
      } else if (fetches_.empty() || !answer_next()) {
        break;
      }
    }
  }

  void end(wire::EndReason reason, const std::string& text) override {
    fetches_.clear();
    pins_.clear();
    NativeConsumer::end(reason, text);
  }

  [[nodiscard]] bool is_safe_from_exit() const override { return !exit_would_spoil_held_frames(); }

 private:
  struct Fetch {
    std::vector<uint64_t> indices;
    std::unique_ptr<FrameRequest> request;
    size_t next = 0;  // The position that is answered next.
    FrameRef taken;   // Its frame, while that waits for retired regions to be unmapped.
    bool is_pinned = false;
  };

  // False for a message of another kind.
  bool on_pin_message(const wire::Message& message) {
    if (message.type == wire::Type::Locate) {
      const auto query = wire::decode<wire::Locate>(message.payload);
      answer_query(query.id, locate(query.clock_time));
    } else if (message.type == wire::Type::Pin) {
      const auto query = wire::decode<wire::Pin>(message.payload);
      answer_query(query.id, pin(query));
    } else if (message.type == wire::Type::Unpin) {
      pins_.remove(wire::decode<wire::Unpin>(message.payload).value);
    } else if (message.type == wire::Type::FetchPinned) {
      const uint64_t index = wire::decode<wire::FetchPinned>(message.payload).value;
      add_fetch({index});
      // It is taken now, because its pin may go before the answer does.
      fetches_.back().taken = pins_.find(index);
      fetches_.back().is_pinned = true;
    } else {
      return false;
    }
    return true;
  }

  [[nodiscard]] bool serves_history() const { return &source_ == &context_.history; }

  IndexSpan locate(uint64_t clock_time) {
    const FrameSource::Range kept = source_.range();
    if (clock_time == 0) return {kept.first, kept.count};
    // Frames that are decoded on demand have no times until they are.
    return {serves_history() ? context_.history.index_at(clock_time) : kept.count, kept.count};
  }

  IndexSpan pin(const wire::Pin& query) {
    const FrameSource::Range kept = source_.range();
    const bool ends_at_newest =
        query.span.stop == kNone || (kept.finished && query.span.stop > kept.count);
    IndexSpan span{std::max(query.span.first, kept.first),
                   ends_at_newest ? kept.count : query.span.stop};
    span.stop = std::max(span.first, span.stop);
    const bool evicts = serves_history() && !source_.keeps_every_frame();
    return evicts ? pins_.add(query.id, span, context_.history) : span;
  }

  void answer_query(uint64_t id, IndexSpan span) {
    if (channel_.unsent_bytes() > limits::kBacklogBytes) {
      throw_malformed("it asks again and again, and does not read the answers");
    }
    send_progress();
    send(wire::encode(wire::Span{id, span}));
  }

  void add_fetch(std::vector<uint64_t> indices) {
    if (indices.empty() || !is_active()) return;
    // A reader asks for a frame once until it is answered, so it may ask for all that there are.
    unanswered_ += indices.size();
    const FrameSource::Range range = source_.range();
    if (unanswered_ > limits::kFetches + (range.count - range.first)) {
      throw_malformed("it asks for too many frames at once");
    }
    auto request = source_.request(indices);
    fetches_.push_back({std::move(indices), std::move(request), 0, nullptr});
  }

  // A reader that knows of an end asks for no more news, so it is told unasked when that changes.
  bool progress_is_due() {
    const FrameSource::Range now = source_.range();
    if (now.finished != reported_.finished) return true;
    if (now.finished && now.count != reported_.count) return true;
    return awaited_ && (now.count > *awaited_ || now.finished);
  }

  void send_progress() {
    reported_ = source_.range();
    if (has_feature(wire::kFeatureFetchMany)) send_format(source_.format());
    send(wire::encode(wire::Progress{reported_.first, reported_.count, reported_.finished}));
  }

  // False if the answer has to wait.
  bool answer_next() {
    Fetch& fetch = fetches_.front();
    const uint64_t index = fetch.indices[fetch.next];
    if (!fetch.taken && fetch.is_pinned) {
      send(wire::encode(wire::FetchFailed{index, "No pin has it."}));
    } else if (!fetch.taken) {
      const auto result = fetch.request->take(fetch.next);
      // A frame that exists is on its way. A later one is not awaited, as others may stand behind
      // it.
      if (!result && index < source_.range().count) return false;
      if (const auto* frame = result ? std::get_if<Frame>(&*result) : nullptr) {
        fetch.taken = frame->published();
      } else {
        refuse(index, result ? &std::get<Error>(*result) : nullptr);
      }
    }
    // While the frame waited, the reader may have been told of its eviction, which is an answer.
    if (index < reported_.first && !fetch.is_pinned) fetch.taken.reset();
    if (fetch.taken) {
      if (!lend(fetch.taken)) return false;
      fetch.taken.reset();
      if (source_.keeps_every_frame()) describe_neighbours(index);
    }
    --unanswered_;
    if (++fetch.next == fetch.indices.size()) fetches_.pop_front();
    return true;
  }

  void refuse(uint64_t index, const Error* error) {
    // The range tells every reader that such a frame is not there.
    if (error == nullptr || error->code() == Errc::NoSuchFrame) return send_progress();
    CUDAIPC_LOG(Producer, Warning,
                context_.address.quoted() + ": Frame " + std::to_string(index) + " failed for " +
                    name() + ". " + error->what());
    // An older reader has no way to hear of one frame's failure, and would wait for ever.
    if (!has_feature(wire::kFeatureFetchMany)) throw Error(Errc::Evicted, error->what());
    send(wire::encode(
        wire::FetchFailed{index, std::string(error->what()).substr(0, limits::kTextBytes)}));
  }

  // False if the frame has to wait.
  bool lend(const FrameRef& frame) {
    if (!send_prerequisites(*frame)) return false;
    wire::Stored stored{0, {place_of(*frame, 0), frame->info}};
    stored.record.info.metas = metas_of(*frame);
    if (source_.keeps_every_frame()) {
      described_.resize(std::max<size_t>(described_.size(), frame->info.index + 1));
      described_[frame->info.index] = true;
    } else {
      stored.loan = ledger_.offered() + 1;
      ledger_.offer(frame);
      ledger_.hand_over(stored.loan, frame);
      note_progress(Clock::now());
      check_loan_limit();
    }
    send(wire::encode(stored));
    return true;
  }

  // Frames that are never rewritten need no loan, so a reader learns where many lie at once.
  void describe_neighbours(uint64_t index) {
    const uint64_t block = index / wire::kNeighbourBlock * wire::kNeighbourBlock;
    const uint64_t block_end = std::min(block + wire::kNeighbourBlock, source_.range().count);
    std::vector<uint64_t> unknown;
    for (uint64_t other = block; other < block_end; ++other) {
      if (other >= described_.size() || !described_[other]) unknown.push_back(other);
    }
    const auto request = source_.request(unknown);
    for (size_t position = 0; position < unknown.size(); ++position) {
      if (channel_.unsent_bytes() > kNeighbourBytes) break;
      const auto result = request->take(position);
      if (const auto* frame = result ? std::get_if<Frame>(&*result) : nullptr) {
        lend(frame->published());
      }
    }
  }

  FrameSource& source_;
  FrameSource::Range reported_;
  std::optional<uint64_t> awaited_;
  std::deque<Fetch> fetches_;
  size_t unanswered_ = 0;
  std::vector<bool> described_;
  PinSet pins_;
};

}  // namespace

std::unique_ptr<ConsumerConnection> make_store_consumer(ProducerContext& context, Channel& channel,
                                                        int pid, const wire::Hello& hello) {
  return std::make_unique<StoreConsumer>(context, channel, pid, hello);
}

}  // namespace cudaipc
