#include "session/consumer/subscriber.hpp"

#include <cmath>
#include <thread>

#include "base/limits.hpp"
#include "base/option_checks.hpp"
#include "session/adaptive_spin.hpp"
#include "session/consumer/connector.hpp"
#include "session/consumer/live_connection.hpp"
#include "transport/doorbell.hpp"

namespace cudaipc {
namespace {

using namespace std::chrono_literals;
using Kind = Received::Kind;

// Keeps a producer that turns us away from being asked in a tight loop.
constexpr auto kRedialDelay = 50ms;

SubscriberOptions checked(SubscriberOptions options) {
  check_range("buffer-size", options.buffer_size, 1, limits::kBufferSize);
  check_range("max-held", options.max_held, 0, limits::kMaxHeld);
  check_range("delivery", static_cast<int>(options.delivery), 0, 1);
  check_range("reconnect", static_cast<int>(options.reconnect), 0, 2);
  if (!std::isfinite(options.max_rate) || (options.max_rate != 0 && options.max_rate < 1e-6)) {
    throw Error(Errc::InvalidArgument,
                "max-rate must be 0, for all frames, or at least 0.000001 frames a second.");
  }
  return options;
}

template <typename Condition>
void spin_until_true(const Condition& condition, Deadline deadline) {
  constexpr int kLooksBetweenYields = 64;
  while (Clock::now() < deadline) {
    for (int look = 0; look < kLooksBetweenYields; ++look) {
      if (condition()) return;
    }
    // The producer may be waiting for this very core.
    std::this_thread::yield();
  }
}

// Another producer, or the same one later, may not have this trouble.
bool may_pass(const Error& error) {
  return error.code() == Errc::ProducerLost || error.code() == Errc::Evicted ||
         error.code() == Errc::Refused || error.code() == Errc::Protocol;
}

}  // namespace

// Follows an address through one LiveConnection after another, and does the waiting.
class SubscriberCore : public std::enable_shared_from_this<SubscriberCore> {
 public:
  explicit SubscriberCore(SubscriberOptions options)
      : options_(checked(std::move(options))), address_(options_.address) {}

  void dial(Clock::duration delay) {
    Connector::Callbacks callbacks;
    callbacks.on_greeted = [weak = weak_from_this()](Channel channel, wire::Greeting greeting) {
      if (const auto self = weak.lock()) self->on_greeted(std::move(channel), std::move(greeting));
    };
    callbacks.on_failed = [weak = weak_from_this()](const std::optional<Error>& error) {
      if (const auto self = weak.lock()) self->on_dial_failed(error);
    };
    const int64_t timeout_ms =
        options_.reconnect == Reconnect::Never ? options_.connection_timeout_ms : -1;
    const std::lock_guard lock(mutex_);
    if (!closed_) connector_ = Connector::start(address_, delay, timeout_ms, std::move(callbacks));
  }

  void start() {
    if (!options_.connect_on_first_read) dial({});
  }

  Received next(Deadline deadline) {
    try {
      if (options_.connect_on_first_read && !std::exchange(has_read_, true)) dial({});
      Received received = wait_for_next(deadline);
      // More may be queued behind it, and nobody would ring for that.
      if (is_polled_ && received.kind != Kind::TimedOut) keep_ringing();
      return received;
    } catch (const Error&) {
      keep_ringing();
      throw;
    }
  }

  int fd() {
    if (!is_polled_.exchange(true)) doorbell_->ring();
    return doorbell_->fd();
  }

  void interrupt(bool interrupted) {
    interrupted_ = interrupted;
    if (interrupted) doorbell_->ring();
  }

  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    drop_feed();
    doorbell_->ring();
  }

  SubscriberStats stats() {
    const std::lock_guard lock(mutex_);
    SubscriberStats stats = about_producer_;
    stats.connected = feed_ && feed_->is_connected();
    stats.received = counters_->received;
    stats.dropped = counters_->dropped;
    stats.skipped = counters_->skipped;
    stats.imports = counters_->imports;
    stats.regions = counters_->regions;
    stats.bytes = counters_->bytes;
    stats.held = counters_->held;
    return stats;
  }

 private:
  // How an attempt or a connection ended: with an error, or with the end of the stream.
  struct Outcome {
    std::optional<Error> error;
  };

  void on_greeted(Channel channel, wire::Greeting greeting) {
    const bool stock = !greeting.offer;
    ProducerConnection::Setup setup{
        address_,          std::move(greeting),
        options_.max_held, options_.choose_gpu,
        counters_,         [doorbell = doorbell_] { doorbell->ring(); }};
    const auto feed =
        stock ? make_stock_live_connection(std::move(channel), std::move(setup), options_)
              : make_native_live_connection(std::move(channel), std::move(setup), options_,
                                            doorbell_->button());
    feed->start();
    const std::lock_guard lock(mutex_);
    if (closed_) return;
    if (!options_.connect_on_first_read) feed->join();
    if (about_producer_.transport) ++about_producer_.reconnects;
    about_producer_.transport = feed->greeting().transport;
    about_producer_.stock = stock;
    feed_ = feed;
    doorbell_->ring();
  }

  void on_dial_failed(const std::optional<Error>& error) {
    const std::lock_guard lock(mutex_);
    dial_outcome_ = Outcome{error};
    doorbell_->ring();
  }

  Received wait_for_next(Deadline deadline) {
    std::optional<Deadline> spin_until;
    bool had_last_look = false;
    bool was_rung_by_producer = false;
    for (;;) {
      const uint64_t rings = doorbell_->rings();
      if (interrupted_) return received_as(Kind::Interrupted);
      std::shared_ptr<LiveConnection> feed;
      if (Received received = step(feed); received.kind != Kind::TimedOut) {
        if (spin_until) spin_.end();
        return received;
      }
      if (deadline != kNoWait) refuse_to_wait_at_exit();
      const auto has_news = [&] {
        return doorbell_->rings() != rings || (feed && feed->has_frame());
      };
      if (!spin_until)
        spin_until = std::min(options_.busy_poll ? kForever : spin_.begin(), deadline);
      if (std::exchange(was_rung_by_producer, false)) {
        spin_until = std::min(Clock::now() + time_limits::kEarlyWakeLead, deadline);
      }
      spin_until_true(has_news, *spin_until);

      // The producer may take a record back, so only a look after prepare_to_sleep() allows sleep.
      bool news = has_news();
      if (!news) {
        doorbell_->silence();
        is_ringing_ = false;
        // An early ring would show on fd() with no frame behind it, or come for a skipped frame.
        if (feed) feed->prepare_to_sleep(!is_polled_ && options_.max_rate == 0);
        news = has_news();
      }
      const bool overdue = deadline != kForever && Clock::now() >= deadline;
      if (news) {
        if (!overdue || !std::exchange(had_last_look, true)) continue;
        // News that keeps coming and is never a frame must not keep the caller past its deadline.
        keep_ringing();
      }
      if (overdue) return {};
      feed.reset();
      doorbell_->wait(deadline);
      was_rung_by_producer = doorbell_->rings() == rings;
    }
  }

  void keep_ringing() {
    if (!std::exchange(is_ringing_, true)) doorbell_->ring();
  }

  // One look at the stream, without waiting. `feed` is the one that was looked at.
  Received step(std::shared_ptr<LiveConnection>& feed) {
    std::unique_lock lock(mutex_);
    if (closed_) throw Error(Errc::Closed, "The subscriber is closed.");
    if (final_ && final_->error) throw Error(*final_->error);
    if (final_) return received_as(Kind::EndOfStream);
    const auto dial_outcome = std::exchange(dial_outcome_, std::nullopt);
    feed = feed_;
    lock.unlock();
    if (dial_outcome) return conclude(*dial_outcome);
    if (!feed) return {};

    try {
      for (;;) {
        LiveConnection::Pulled pulled = feed->pull();
        if (pulled.received.kind == Kind::Frame) last_notice_.clear();
        if (pulled.received.kind != Kind::EndOfStream) return std::move(pulled.received);
        // A stream that has ended may resume on the same connection.
        if (pulled.is_last || options_.reconnect != Reconnect::Always) break;
      }
    } catch (const Error& error) {
      feed.reset();
      return conclude({error});
    }
    feed.reset();
    return conclude({});
  }

  Received conclude(const Outcome& outcome) {
    const auto& error = outcome.error;
    const bool again = error ? options_.reconnect != Reconnect::Never && may_pass(*error)
                             : options_.reconnect == Reconnect::Always;
    {
      const std::lock_guard lock(mutex_);
      drop_feed();
      if (!again) final_ = outcome;
    }
    if (!again && error) throw Error(*error);
    if (!again) return received_as(Kind::EndOfStream);
    dial(kRedialDelay);
    if (!error || last_notice_ == error->what()) return {};
    last_notice_ = error->what();
    return notice_of(last_notice_ + " Reconnecting.");
  }

  void drop_feed() {
    connector_.reset();
    if (feed_) std::exchange(feed_, nullptr)->leave();
  }

  SubscriberOptions options_;
  Address address_;
  std::shared_ptr<EventLoop> loop_ = EventLoop::shared();
  std::shared_ptr<Doorbell> doorbell_ = std::make_shared<Doorbell>();
  std::shared_ptr<ConsumerCounters> counters_ = std::make_shared<ConsumerCounters>();
  std::atomic<bool> interrupted_{false};
  std::atomic<bool> is_polled_{false};

  std::mutex mutex_;
  std::shared_ptr<Connector> connector_;
  std::shared_ptr<LiveConnection> feed_;
  std::optional<Outcome> dial_outcome_;
  std::optional<Outcome> final_;
  SubscriberStats about_producer_;
  bool closed_ = false;

  // The reading thread's own.
  AdaptiveSpin spin_{30us};
  bool has_read_ = false;
  bool is_ringing_ = false;
  std::string last_notice_;
};

Subscriber::Subscriber(SubscriberOptions options)
    : core_(std::make_shared<SubscriberCore>(std::move(options))) {
  core_->start();
}

Subscriber::~Subscriber() {
  close();
}

Received Subscriber::next(Deadline deadline) {
  return core_->next(deadline);
}

int Subscriber::fd() {
  return core_->fd();
}

void Subscriber::interrupt(bool interrupted) {
  core_->interrupt(interrupted);
}

void Subscriber::close() noexcept {
  if (!core_.inherited()) core_.unchecked().close();
}

SubscriberStats Subscriber::stats() const {
  return core_->stats();
}

}  // namespace cudaipc
