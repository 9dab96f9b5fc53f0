#include "session/consumer/subscriber.hpp"

#include <cmath>
#include <thread>

#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/option_checks.hpp"
#include "session/adaptive_spin.hpp"
#include "session/consumer/connector.hpp"
#include "session/consumer/live_connection.hpp"
#include "session/consumer/stall_watch.hpp"
#include "transport/doorbell.hpp"

namespace cudaipc {
namespace {

using Kind = Received::Kind;

SubscriberOptions checked(SubscriberOptions options) {
  check_range("buffer-size", options.buffer_size, 1, limits::kBufferSize);
  check_range("max-held", options.max_held, 0, limits::kMaxHeld);
  check_range("delivery", static_cast<int>(options.delivery), 0, 1);
  check_range("reconnect", static_cast<int>(options.reconnect), 0, 2);
  // A healthy producer may well need some milliseconds to answer.
  constexpr int64_t kShortestStallMs = 100;
  constexpr int64_t kDayMs = 86'400'000;
  if (options.stall_timeout_ms > 0 &&
      (options.stall_timeout_ms < kShortestStallMs || options.stall_timeout_ms > kDayMs)) {
    throw Error(Errc::InvalidArgument,
                "stall-timeout must be from 0.1 seconds to a day, or 0 for none.");
  }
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

// Whether another producer, or the same one later, may well not give this error.
bool is_worth_retrying(const Error& error) {
  return error.code() == Errc::ProducerLost || error.code() == Errc::Evicted ||
         error.code() == Errc::Refused || error.code() == Errc::Protocol ||
         error.code() == Errc::OutOfFds;
}

}  // namespace

// Follows an address through one connection after another, and does the waiting. The Subscriber
// owns it. The I/O thread completes its connections, and the reading thread takes frames from them.
class SubscriberCore : public std::enable_shared_from_this<SubscriberCore> {
 public:
  explicit SubscriberCore(SubscriberOptions options)
      : options_(checked(std::move(options))), address_(options_.address) {
    address_.refuse_file();
    if (options_.stall_timeout_ms <= 0) return;
    stalls_ =
        std::make_shared<StallWatch>(address_, std::chrono::milliseconds(options_.stall_timeout_ms),
                                     [doorbell = doorbell_] { doorbell->ring(); });
  }

  void connect(Clock::duration delay) {
    Connector::Callbacks callbacks;
    callbacks.on_greeted = [weak = weak_from_this()](Channel channel, wire::Greeting greeting) {
      if (const auto self = weak.lock()) self->on_greeted(std::move(channel), std::move(greeting));
    };
    callbacks.on_failed = [weak = weak_from_this()](const std::optional<Error>& error) {
      if (const auto self = weak.lock()) self->on_connect_failed(error);
    };
    const int64_t timeout_ms =
        options_.reconnect == Reconnect::Never ? options_.connection_timeout_ms : -1;
    const std::lock_guard lock(mutex_);
    if (stalls_) stalls_->start();
    if (!closed_)
      connector_ =
          Connector::start({address_, timeout_ms, options_.delivery}, delay, std::move(callbacks));
  }

  void start() {
    if (!options_.connect_on_first_read) connect({});
  }

  Received next(Deadline deadline) {
    try {
      if (options_.connect_on_first_read && !std::exchange(has_read_, true)) connect({});
      Received received = wait_for_next(deadline);
      // More frames may be queued behind it, for which the producer will not ring again.
      if (is_polled_ && !options_.reads_until_empty && received.kind != Kind::TimedOut) {
        keep_fd_readable();
      }
      return received;
    } catch (const Error&) {
      keep_fd_readable();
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
    if (stalls_) stalls_->stop();
    drop_connection();
    doorbell_->ring();
  }

  SubscriberStats stats() {
    const std::lock_guard lock(mutex_);
    SubscriberStats stats = producer_stats_;
    stats.connected = connection_ && connection_->is_connected();
    stats.received = counters_->received;
    stats.dropped = counters_->dropped;
    stats.skipped = counters_->skipped;
    stats.imports = counters_->imports;
    stats.regions = counters_->regions;
    stats.bytes = counters_->bytes;
    stats.held = counters_->held;
    if (const uint64_t time = last_frame_time_; time != kNone)
      stats.frame_age = monotonic_ns() - time;
    return stats;
  }

 private:
  // How an attempt or a connection ended: with an error, or with the end of the stream.
  struct Outcome {
    std::optional<Error> error;
  };

  void on_greeted(Channel channel, wire::Greeting greeting) {
    const bool stock = !greeting.offer;
    ProducerConnection::Setup setup{address_,          std::move(greeting),
                                    options_.max_held, options_.choose_gpu,
                                    counters_,         [doorbell = doorbell_] { doorbell->ring(); },
                                    clock_offset_};
    const auto connection =
        stock ? make_stock_live_connection(std::move(channel), std::move(setup), options_)
              : make_native_live_connection(std::move(channel), std::move(setup), options_,
                                            doorbell_->writing_end());
    connection->start();
    const std::lock_guard lock(mutex_);
    if (closed_ || final_) return;
    if (!options_.connect_on_first_read) connection->join();
    if (producer_stats_.transport) ++producer_stats_.reconnects;
    producer_stats_.transport = connection->greeting().transport;
    producer_stats_.stock = stock;
    producer_stats_.knows_producer_clock =
        !stock && (connection->greeting().offer->features & wire::kFeatureStreamInfo) != 0;
    if (stalls_) stalls_->on_greeted(stock);
    connection_ = connection;
    doorbell_->ring();
  }

  void on_connect_failed(const std::optional<Error>& error) {
    const std::lock_guard lock(mutex_);
    connect_outcome_ = Outcome{error};
    doorbell_->ring();
  }

  Received wait_for_next(Deadline deadline) {
    std::optional<Deadline> spin_until;
    bool had_last_look = false;
    bool was_rung_by_producer = false;
    for (;;) {
      const uint64_t rings = doorbell_->rings();
      if (interrupted_) return received_as(Kind::Interrupted);
      std::shared_ptr<LiveConnection> connection;
      if (Received received = step(connection); received.kind != Kind::TimedOut) {
        if (spin_until) spin_.end();
        return received;
      }
      if (deadline != kNoWait) refuse_to_wait_at_exit();
      const auto has_changed = [&] {
        return doorbell_->rings() != rings || (connection && connection->has_frame());
      };
      if (!spin_until)
        spin_until = std::min(options_.busy_poll ? kForever : spin_.begin(), deadline);
      if (std::exchange(was_rung_by_producer, false)) {
        spin_until = std::min(Clock::now() + time_limits::kEarlyWakeLead, deadline);
      }
      spin_until_true(has_changed, *spin_until);

      // The producer may take a record back, so only a look after prepare_to_sleep() allows sleep.
      bool changed = has_changed();
      if (!changed) {
        doorbell_->clear();
        fd_is_readable_ = false;
        // An early ring would show on fd() with no frame behind it, or come for a skipped frame.
        if (connection) connection->prepare_to_sleep(!is_polled_ && options_.max_rate == 0);
        changed = has_changed();
      }
      const bool overdue = deadline != kForever && Clock::now() >= deadline;
      if (changed) {
        if (!overdue || !std::exchange(had_last_look, true)) continue;
        // Changes that keep coming and never bring a frame must not keep the caller past its
        // deadline. An edge-triggered poller needs a ring even if the fd is readable already.
        fd_is_readable_ = true;
        doorbell_->ring();
      }
      if (overdue) return {};
      connection.reset();
      doorbell_->wait(deadline);
      was_rung_by_producer = doorbell_->rings() == rings;
    }
  }

  void keep_fd_readable() {
    if (!std::exchange(fd_is_readable_, true)) doorbell_->ring();
  }

  // One look at the stream, without waiting. `connection` is the one that was looked at.
  Received step(std::shared_ptr<LiveConnection>& connection) {
    std::unique_lock lock(mutex_);
    if (closed_) throw Error(Errc::Closed, "The subscriber is closed.");
    if (final_ && final_->error) throw Error(*final_->error);
    if (final_) return received_as(Kind::EndOfStream);
    const auto connect_outcome = std::exchange(connect_outcome_, std::nullopt);
    connection = connection_;
    lock.unlock();
    if (connect_outcome) return end_or_reconnect(*connect_outcome);
    if (!connection) return report_stall(connection);

    bool has_ended = false;
    try {
      while (!has_ended) {
        LiveConnection::Pulled pulled = connection->pull();
        if (pulled.received.kind == Kind::Frame) on_frame();
        if (pulled.received.kind == Kind::TimedOut) break;
        if (pulled.received.kind != Kind::EndOfStream) return std::move(pulled.received);
        // A stream that has ended may resume on the same connection.
        has_ended = pulled.is_last || options_.reconnect != Reconnect::Always;
      }
    } catch (const Error& error) {
      connection.reset();
      return end_or_reconnect({error});
    }
    if (!has_ended) return report_stall(connection);
    connection.reset();
    return end_or_reconnect({});
  }

  void on_frame() {
    last_notice_.clear();
    last_frame_time_.store(monotonic_ns(), std::memory_order_relaxed);
    if (stalls_) stalls_->on_frame();
  }

  // For when there is nothing to read, so that a stall comes after the frames before it.
  Received report_stall(std::shared_ptr<LiveConnection>& connection) {
    const auto verdict = stalls_ ? stalls_->take_verdict() : StallWatch::Verdict::None;
    if (verdict == StallWatch::Verdict::None) return {};
    const std::string producer = "The producer at " + address_.quoted();
    const std::string limit =
        " for the stall-timeout of " + std::to_string(options_.stall_timeout_ms) + " ms.";
    if (verdict == StallWatch::Verdict::Frozen) {
      connection.reset();
      return end_or_reconnect(
          {Error(Errc::ProducerLost, producer + " is frozen: it has given no frame and no answer" +
                                         limit + " Resume or restart its process.")});
    }
    const std::string notice =
        stats().stock ? producer + " has given no frame" + limit +
                            " A stock cudaipcsink cannot be asked whether it is frozen."
                      : producer + " is running, but has been quiet" + limit + " Check its camera.";
    CUDAIPC_LOG(Consumer, Warning, notice);
    return notice_of(notice);
  }

  Received end_or_reconnect(const Outcome& outcome) {
    const auto& error = outcome.error;
    const bool again = error ? options_.reconnect != Reconnect::Never && is_worth_retrying(*error)
                             : options_.reconnect == Reconnect::Always;
    {
      const std::lock_guard lock(mutex_);
      drop_connection();
      if (!again) final_ = outcome;
      if (!again && stalls_) stalls_->stop();
    }
    if (error && again && last_notice_ != error->what()) {
      CUDAIPC_LOG(Consumer, Warning, address_.quoted() + ": Reconnecting. " + error->what());
    } else {
      CUDAIPC_LOG(Consumer, Info,
                  address_.quoted() +
                      (error ? ": The stream has failed." : ": The stream has ended.") +
                      (again ? " Reconnecting." : ""));
    }
    if (!again && error) throw Error(*error);
    if (!again) return received_as(Kind::EndOfStream);
    connect(time_limits::kReconnectDelay);
    if (!error || last_notice_ == error->what()) return {};
    last_notice_ = error->what();
    return notice_of(last_notice_ + " Reconnecting.");
  }

  void drop_connection() {
    connector_.reset();
    if (connection_) std::exchange(connection_, nullptr)->leave();
  }

  SubscriberOptions options_;
  Address address_;
  const int64_t clock_offset_ = monotonic_clock_offset();
  std::shared_ptr<EventLoop> loop_ = EventLoop::shared();
  std::shared_ptr<Doorbell> doorbell_ = std::make_shared<Doorbell>();
  std::shared_ptr<ConsumerCounters> counters_ = std::make_shared<ConsumerCounters>();
  std::shared_ptr<StallWatch> stalls_;  // Null without a stall time-out.
  std::atomic<uint64_t> last_frame_time_{kNone};
  std::atomic<bool> interrupted_{false};
  std::atomic<bool> is_polled_{false};

  std::mutex mutex_;
  std::shared_ptr<Connector> connector_;
  std::shared_ptr<LiveConnection> connection_;
  std::optional<Outcome> connect_outcome_;
  std::optional<Outcome> final_;
  SubscriberStats producer_stats_;
  bool closed_ = false;

  // The reading thread's own.
  AdaptiveSpin spin_{time_limits::kConsumerSpin};
  bool has_read_ = false;
  bool fd_is_readable_ = false;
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
