#include <deque>

#include "base/work_queue.hpp"
#include "session/consumer/live_connection.hpp"
#include "session/rate_limit.hpp"
#include "wire/stock.hpp"

namespace cudaipc {
namespace {

using wire::Type;

// GStreamer's own cudaipcsink. The event loop asks it for one frame after another, as it has no
// queue. It frees and reuses its allocations without notice, so each frame is mapped afresh, and
// released only once that mapping is gone. LiveConnection says who owns and calls it.
class StockLiveConnection final : public LiveConnection {
 public:
  StockLiveConnection(Channel channel, Setup setup, const SubscriberOptions& options)
      : LiveConnection(std::move(channel), std::move(setup)),
        format_(parse_caps(setup_.greeting.caps)),
        buffer_size_(options.buffer_size),
        lossless_(options.delivery == Delivery::Lossless),
        rate_(interval_for(options.max_rate)) {
    if (lossless_) {
      notices_.push_back("The producer at " + setup_.address.quoted() +
                         " is a stock cudaipcsink, which drops frames without telling. "
                         "For delivery=lossless to hold, use cudaipcsink2 there.");
    }
  }

  // A sink that has sent EOS takes a bare close for another request, and then never stops. The
  // clean-up queue runs in order, so FIN follows the last unmapping.
  ~StockLiveConnection() override {
    frames_.clear();
    if (sent_fin_) return;
    run_cleanup([channel = std::make_shared<Channel>(channel_.detach())] {
      channel->send(wire::frame_message(Type::Fin));
    });
  }

  void join() override {
    const Lock lock(mutex_);
    joined_ = true;
    send_next_request();
  }

  Pulled pull() override {
    gpu();
    join();
    poll_releases();
    Lock lock(mutex_);
    if (failure_) throw Error(*failure_);
    if (!notices_.empty()) {
      Pulled pulled{notice_of(std::move(notices_.front()))};
      notices_.pop_front();
      return pulled;
    }
    if (frames_.empty()) {
      return ended_ ? Pulled{received_as(Received::Kind::EndOfStream), true} : Pulled{};
    }
    if (!may_borrow()) return {};
    ValidatedFrame validated = std::move(frames_.front());
    frames_.pop_front();
    ++borrowed_;
    validated.after_gap =
        std::exchange(next_pulled_, validated.info.index + 1) != validated.info.index;
    send_next_request();
    lock.unlock();
    return {received_as(make_frame(std::move(validated)))};
  }

 private:
  void on_message(const wire::Message& message) override {
    if (message.type == Type::Eos) {
      ended_ = true;
    } else if (asked_ && (message.type == Type::HaveData || message.type == Type::HaveMmapData)) {
      on_frame(wire::stock::decode_have(message));
    } else {
      throw_malformed("it sent a message out of turn");
    }
    asked_ = false;
    send_next_request();
  }

  void on_frame(wire::stock::Have have) {
    if (!have.caps.empty()) format_ = parse_caps(have.caps);
    const bool mmap = have.allocation.mmap;
    if (mmap != (setup_.greeting.transport == Transport::Mmap)) {
      throw_malformed("a frame is not in the mode that it announced");
    }
    RegionHandle handle{setup_.greeting.transport,
                        {},
                        mmap ? have.mapped_size : have.layout.size,
                        mmap ? channel_.take_fd() : Fd(),
                        have.allocation.handle};
    ++unreleased_;
    ValidatedFrame validated;
    validated.region = std::make_shared<RemoteRegion>(
        std::move(handle), setup_.counters,
        [this, weak = weak_from_this(), allocation = have.allocation] {
          if (const auto self = weak.lock()) on_unmapped(allocation);
        });
    validated.layout = have.layout;
    validated.format = format_;
    validated.info.index = next_index_++;
    validated.info.clock_time = validated.info.pts = have.clock_time;
    validated.info.metas = std::move(have.metas);
    validated.loan = next_index_;
    check_place(validated);
    send(wire::frame_message(Type::ReadDone));

    if (failure_) return;
    if (!rate_.admits(have.clock_time == kNone ? monotonic_ns() : have.clock_time)) {
      ++setup_.counters->skipped;
      return;
    }
    if (frames_.size() >= buffer_size_) {
      frames_.pop_front();
      ++setup_.counters->dropped;
    }
    frames_.push_back(std::move(validated));
  }

  void on_unmapped(const wire::stock::Allocation& allocation) {
    const Lock lock(mutex_);
    to_release_.push_back(allocation);
    send_next_request();
  }

  // The sink reads nothing between a request and its answer.
  void send_next_request() {
    if (asked_ || !joined_ || sent_fin_) return;
    for (; !to_release_.empty(); to_release_.pop_front(), --unreleased_) {
      send(wire::stock::encode_release(to_release_.front()));
    }
    if (ended_ || failure_) {
      // After FIN it reuses whatever we still hold.
      sent_fin_ = unreleased_ == 0;
      if (sent_fin_) send(wire::frame_message(Type::Fin));
    } else if (unreleased_ < most_unreleased() && !(lossless_ && frames_.size() >= buffer_size_)) {
      asked_ = true;
      send(wire::frame_message(Type::NeedData));
    }
  }

  // Unmapping can lag behind, and the sink has no limit of its own.
  [[nodiscard]] uint64_t most_unreleased() const {
    return uint64_t{buffer_size_} + setup_.max_held + 16;
  }

  void on_hang_up() override {
    // With the connection gone, it is free to write to all that it lent.
    setup_.counters->dropped += frames_.size();
    frames_.clear();
    if (std::exchange(ended_, true)) return;
    notices_.push_back("The producer at " + setup_.address.quoted() +
                       " is a stock cudaipcsink, and closed without EOS. It may have "
                       "stopped or crashed; cudaipcsink2 tells the two apart.");
  }

  void on_failure() override { frames_.clear(); }
  void return_loan(uint64_t /*loan*/) override {}

  FormatRef format_;
  uint32_t buffer_size_;
  bool lossless_;
  RateLimit rate_;
  std::deque<ValidatedFrame> frames_;
  std::deque<std::string> notices_;
  std::deque<wire::stock::Allocation> to_release_;
  uint64_t unreleased_ = 0;
  uint64_t next_index_ = 0;
  uint64_t next_pulled_ = kNone;
  bool joined_ = false;
  bool asked_ = false;
  bool ended_ = false;
  bool sent_fin_ = false;
};

}  // namespace

std::shared_ptr<LiveConnection> make_stock_live_connection(Channel channel,
                                                           ProducerConnection::Setup setup,
                                                           const SubscriberOptions& options) {
  return std::make_shared<StockLiveConnection>(std::move(channel), std::move(setup), options);
}

}  // namespace cudaipc
