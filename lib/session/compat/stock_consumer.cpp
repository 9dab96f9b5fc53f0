#include <algorithm>
#include <atomic>

#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/time_limits.hpp"
#include "base/work_queue.hpp"
#include "memory/picture.hpp"
#include "session/producer/consumer_connection.hpp"
#include "wire/stock.hpp"

namespace cudaipc {
namespace {

constexpr uint32_t kQueueLimit = 3;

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

void require_stock_format(const StreamFormat& format) {
  if (format.is_known_to_stock()) return;
  throw Error(Errc::Refused, "The stream has " + format.contents() +
                                 ", which a stock cudaipcsrc cannot read. Use cudaipcsrc2 in that "
                                 "process.");
}

// Stock's messages name only an allocation, with one pitch and 32-bit sizes.
bool stock_can_describe(const PublishedFrame& frame) {
  return frame.slot->offset() == 0 && frame.layout == frame.format->layout(true) &&
         frame.slot->region()->size() <= UINT32_MAX;
}

// GStreamer's own cudaipcsrc, which asks for each frame in turn. ConsumerConnection says who
// owns and calls it.
class StockConsumer final : public ConsumerConnection {
 public:
  StockConsumer(ProducerContext& context, Channel& channel, int pid, FormatRef greeted_with)
      : ConsumerConnection(context, channel, identity_of(pid),
                           LoanLedger(Delivery::Latest, kQueueLimit, limits::kStockHeld)),
        format_(std::move(greeted_with)) {
    if (context.transport == Transport::Host) {
      throw Error(Errc::Refused,
                  "A stock cudaipcsrc cannot read host memory. Use cudaipcsrc2 in that process, or "
                  "ipc-mode=mmap or legacy here.");
    }
    require_stock_format(*format_);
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
    if (sent_eos_) return;
    require_stock_format(*frame->format);
    ledger_.offer(frame);
  }

  void service() override {
    while (is_active() && asked_ && !sent_eos_ && channel_.unsent_bytes() == 0) {
      if (ready_) {
        if (ready_->copying) return;
        send_frame(*std::exchange(ready_, nullptr));
      } else if (const auto* next = ledger_.next_waiting()) {
        if (!prepare(next->frame)) return;
      } else {
        if (context_.history.finished() || stopping_) send_eos_when_due();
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

  // Memory for a copy. Another thread allocates it, as service() may be running on the I/O thread.
  struct CopySlot {
    std::atomic<bool> is_done{false};
    std::shared_ptr<Slot> slot;  // Null if the memory budget has no room.
    std::optional<Error> failure;
  };

  // False if the frame has to wait for memory. `original` goes when the frame is handed over.
  bool prepare(const FrameRef& original) {
    auto ready = std::make_shared<Ready>();
    ready->frame = original;
    if (!stock_can_describe(*original)) {
      const uint64_t size = original->format->layout(true).size;
      if (!copy_slot_) allocate_copy_slot(size);
      if (!copy_slot_->is_done) return false;
      const auto allocated = std::exchange(copy_slot_, nullptr);
      const std::optional<Error>& failure = allocated->failure;
      // Like a full budget, a lack of descriptors may be over by the next frame.
      if (failure && failure->code() != Errc::OutOfFds) throw Error(*failure);
      if (!allocated->slot) {
        CUDAIPC_LOG(Producer, Debug,
                    context_.address.quoted() + ": Dropped a frame for " + name() +
                        ", as there is no memory for its copy. " +
                        (failure ? failure->what() : "The memory-budget is full."));
        ledger_.drop_oldest(ledger_.queued() - 1);
        return true;
      }
      // The caps have changed meanwhile, so the next round allocates again.
      if (allocated->slot->size() < size) return true;
      ready->frame = start_copy(original, std::move(allocated->slot), ready);
    }
    copy_slot_.reset();
    ledger_.hand_over(++loans_, ready->frame);
    ready_ = std::move(ready);
    check_loan_limit();
    return true;
  }

  void allocate_copy_slot(uint64_t size) {
    copy_slot_ = std::make_shared<CopySlot>();
    run_frame_work([result = copy_slot_, size, pool = context_.pool, gpu = context_.gpu,
                    service = context_.service] {
      try {
        gpu->copy_stream();  // The first call makes the stream.
        result->slot = pool->acquire_alone(size);
      } catch (const Error& error) {
        result->failure = error;
      }
      result->is_done = true;
      service();
    });
  }

  FrameRef start_copy(const FrameRef& original, std::shared_ptr<Slot> slot,
                      const std::shared_ptr<Ready>& ready) {
    auto copy = std::make_shared<PublishedFrame>();
    copy->slot = std::move(slot);
    copy->layout = original->format->layout(true);
    copy->info = original->info;
    copy->format = original->format;
    CUstream stream = context_.gpu->copy_stream();
    queue_copy(copy->format->video(), {original->slot->data(), true, original->layout},
               {copy->slot->data(), true, copy->layout}, context_.gpu.get(), stream);
    ++context_.copied;
    Fence copied;
    copied.add_stream(context_.gpu, stream);
    ready->copying = true;
    context_.fences->add(std::move(copied),
                         [ready, original, copy, service = context_.service](const Error* failure) {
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
        allocation_of(frame),  {},           frame.metas_for(false)};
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
    const Deadline due = last_frame_time_ + time_limits::kStockEosDelay;
    if (Clock::now() < due) {
      eos_timer_ = context_.loop->call_at(due, context_.service);
      return;
    }
    channel_.send(wire::frame_message(wire::Type::Eos));
    sent_eos_ = true;
  }

  FormatRef format_;
  std::shared_ptr<Ready> ready_;
  std::shared_ptr<CopySlot> copy_slot_;
  uint64_t loans_ = 0;
  Deadline last_frame_time_;
  EventLoop::Watch eos_timer_;
  bool asked_ = false;
  bool stopping_ = false;
  bool sent_eos_ = false;
};

}  // namespace

std::unique_ptr<ConsumerConnection> make_stock_consumer(ProducerContext& context, Channel& channel,
                                                        int pid, FormatRef greeted_with) {
  return std::make_unique<StockConsumer>(context, channel, pid, std::move(greeted_with));
}

}  // namespace cudaipc
