#include <algorithm>
#include <atomic>

#include "base/limits.hpp"
#include "memory/picture.hpp"
#include "session/producer/consumer_connection.hpp"
#include "wire/stock.hpp"

namespace cudaipc {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kQueueLimit = 3;
// A stock source fails if EOS comes hard upon a frame.
constexpr auto kPauseBeforeEos = 250ms;

ConsumerStats identity_of(int pid) {
  ConsumerStats identity;
  identity.pid = pid;
  identity.stock = true;
  return identity;
}

wire::stock::Allocation allocation_of(const PublishedFrame& frame) {
  const RegionHandle& handle = frame.slot->region()->handle();
  if (handle.transport == Transport::Mmap) return {true, {}, handle.fd.get()};
  return {false, handle.legacy, 0};
}

// Stock's messages name only an allocation, with one pitch and 32-bit sizes.
bool stock_can_describe(const PublishedFrame& frame) {
  return frame.slot->offset() == 0 && frame.layout == frame.format->layout(true) &&
         frame.slot->region()->size() <= UINT32_MAX;
}

// GStreamer's own cudaipcsrc, which asks for each frame in turn.
class StockConsumer final : public ConsumerConnection {
 public:
  StockConsumer(StreamState& stream, Channel& channel, int pid, FormatRef greeted_with)
      : ConsumerConnection(stream, channel, identity_of(pid),
                           LoanLedger(Delivery::Latest, kQueueLimit, limits::kStockHeld)),
        format_(std::move(greeted_with)) {
    if (stream.transport == Transport::Host) {
      throw Error(Errc::Refused,
                  "A stock cudaipcsrc cannot read host memory. Use cudaipcsrc2 in that process, or "
                  "ipc-mode=mmap or legacy here.");
    }
  }

  void on_message(const wire::Message& message) override {
    switch (message.type) {
      case wire::Type::NeedData:
        asked_ = true;
        break;
      case wire::Type::ReadDone:
        last_frame_time_ = Clock::now();
        break;
      case wire::Type::ReleaseData:
      case wire::Type::ReleaseMmapData:
        release(wire::stock::decode_release(message));
        break;
      case wire::Type::Fin:
        state_ = State::Ended;
        break;
      default:
        throw_malformed("it sent a message that stock's protocol does not have");
    }
  }

  void offer_frame(const FrameRef& frame) override {
    if (!sent_eos_) ledger_.offer(frame);
  }

  void service() override {
    while (is_active() && asked_ && !sent_eos_ && channel_.unsent_bytes() == 0) {
      if (ready_) {
        if (ready_->copying) return;
        send_frame(*std::exchange(ready_, nullptr));
      } else if (const auto* next = ledger_.next_waiting()) {
        prepare(next->frame);
      } else {
        if (stream_.finished || stopping_) send_eos_when_due();
        return;
      }
    }
  }

  void prepare_to_stop() override { stopping_ = true; }

  // Stock's protocol has no way to say why.
  void end(wire::EndReason /*reason*/, const std::string& /*text*/) override {
    state_ = State::Ended;
    ledger_.drop_waiting();
  }

  [[nodiscard]] bool is_safe_from_exit() const override {
    return !is_active() || (sent_eos_ && ledger_.held().empty());
  }

 private:
  // The frame to be sent next, which is on loan already.
  struct Ready {
    FrameRef frame;
    std::atomic<bool> copying{false};
    std::optional<Error> failure;
  };

  // `original` is the ledger's, and goes when the frame is handed over.
  void prepare(const FrameRef& original) {
    auto ready = std::make_shared<Ready>();
    ready->frame = stock_can_describe(*original) ? original : start_copy(original, ready);
    if (!ready->frame) {
      ledger_.shed(ledger_.queued() - 1);
      return;
    }
    ledger_.hand_over(++loans_, ready->frame);
    ready_ = std::move(ready);
    check_loan_limit();
  }

  // Null if the memory budget has no room for a copy.
  FrameRef start_copy(const FrameRef& original, const std::shared_ptr<Ready>& ready) {
    auto copy = std::make_shared<PublishedFrame>(*original);
    copy->layout = copy->format->layout(true);
    copy->slot = stream_.pool->acquire_alone(copy->layout.size);
    if (!copy->slot) return nullptr;
    CUstream stream = stream_.gpu->copy_stream();
    queue_copy(copy->format->video(), {original->slot->data(), true, original->layout},
               {copy->slot->data(), true, copy->layout}, stream_.gpu.get(), stream);
    ++stream_.copied;
    Fence copied;
    copied.add_stream(stream_.gpu, stream);
    ready->copying = true;
    stream_.fences->add(std::move(copied),
                        [ready, original, copy, service = stream_.service](const Error* failure) {
                          if (failure != nullptr) ready->failure = *failure;
                          ready->copying = false;
                          service();
                        });
    return copy;
  }

  void send_frame(const Ready& ready) {
    if (ready.failure) throw Error(*ready.failure);
    const PublishedFrame& frame = *ready.frame;
    const std::shared_ptr<Region>& region = frame.slot->region();
    wire::stock::Have have{
        frame.info.clock_time, frame.layout, static_cast<uint32_t>(region->size()),
        allocation_of(frame),  {},           frame.info.metas};
    if (std::exchange(format_, frame.format) != frame.format) have.caps = format_->cuda_caps();
    channel_.send(wire::stock::encode(have));
    if (have.allocation.mmap) channel_.send(Bytes(1), {region, &region->handle().fd});
    ++identity_.imports;
    asked_ = false;
  }

  void release(const wire::stock::Allocation& allocation) {
    // While a frame is on loan its region lives, so its handle or fd number names nothing else.
    const auto& held = ledger_.held();
    const auto found = std::ranges::find_if(
        held, [&](const auto& entry) { return allocation_of(*entry.frame) == allocation; });
    if (found == held.end()) throw_malformed("it released a frame that it does not hold");
    ledger_.release(found->loan);
  }

  void send_eos_when_due() {
    const Deadline due = last_frame_time_ + kPauseBeforeEos;
    if (Clock::now() < due) {
      eos_timer_ = stream_.loop->call_at(due, stream_.service);
      return;
    }
    channel_.send(wire::frame_message(wire::Type::Eos));
    sent_eos_ = true;
  }

  FormatRef format_;
  std::shared_ptr<Ready> ready_;
  uint64_t loans_ = 0;
  Deadline last_frame_time_;
  EventLoop::Watch eos_timer_;
  bool asked_ = false;
  bool stopping_ = false;
  bool sent_eos_ = false;
};

}  // namespace

std::unique_ptr<ConsumerConnection> make_stock_consumer(StreamState& stream, Channel& channel,
                                                        int pid, FormatRef greeted_with) {
  return std::make_unique<StockConsumer>(stream, channel, pid, std::move(greeted_with));
}

}  // namespace cudaipc
