#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/event_loop.hpp"
#include "cuda/fence_queue.hpp"
#include "memory/slot_pool.hpp"
#include "session/producer/loan_ledger.hpp"
#include "transport/channel.hpp"
#include "wire/native.hpp"

namespace cudaipc {

// The part of a Publisher that its links use. The Publisher's lock guards it.
struct StreamState {
  Transport transport = Transport::Host;
  std::shared_ptr<Gpu> gpu;
  std::shared_ptr<EventLoop> loop;
  std::shared_ptr<SlotPool> pool;
  std::shared_ptr<FenceQueue> fences;
  // Services every link. It takes the lock, so it is for timers and fences to call.
  std::function<void()> service;

  int64_t history_limit = 0;
  std::deque<FrameRef> history;  // Its last frame has the index announced - 1.
  uint64_t announced = 0;
  uint64_t copied = 0;
  bool finished = false;
  std::string failure;          // Why the stream broke off, until the next frame.
  bool somebody_waits = false;  // For a consumer to take or release a frame.
};

using SharedMessage = std::shared_ptr<const Bytes>;

// The producer's end of one consumer's connection, after the handshake. It is used under the
// Publisher's lock and never blocks. A method that throws has found the consumer at fault.
class ConsumerConnection {
 public:
  ConsumerConnection(const ConsumerConnection&) = delete;
  ConsumerConnection& operator=(const ConsumerConnection&) = delete;
  virtual ~ConsumerConnection() = default;

  virtual void on_message(const wire::Message& message) = 0;
  // Takes in releases, and sends what has become possible.
  virtual void service() = 0;

  // A frame is about to be offered. Returns whether that made it wake the consumer.
  virtual bool wake_early() { return false; }
  virtual void offer_frame(const FrameRef& /*frame*/) {}
  virtual void offer_event(const SharedMessage& /*event*/) {}
  // StreamState::finished has changed.
  virtual void on_finished_changed() {}
  virtual void retire(const std::shared_ptr<Region>& /*region*/) {}

  // Sends nothing more, and says why where the protocol can.
  virtual void end(wire::EndReason reason, const std::string& text) = 0;
  // The producer is about to stop; the consumer still gets what is queued.
  virtual void prepare_to_stop() {}
  // Whether the producer could exit now without taking anything from this consumer.
  [[nodiscard]] virtual bool is_safe_from_exit() const = 0;
  // Whether an ended link must stay connected all the same.
  [[nodiscard]] virtual bool must_linger() const { return false; }

  // The connection has gone. Returns the frames that the consumer may still be reading.
  std::vector<FrameRef> hang_up();

  [[nodiscard]] bool is_active() const { return state_ == State::Active; }
  [[nodiscard]] bool has_ended() const { return state_ == State::Ended; }
  [[nodiscard]] Delivery delivery() const { return identity_.delivery; }
  [[nodiscard]] LoanLedger& ledger() { return ledger_; }
  [[nodiscard]] ConsumerStats stats() const;
  // For messages: "consumer 1234 (recorder)".
  [[nodiscard]] std::string name() const;

  // Set while it keeps the producer waiting; it starts afresh when `progress` changes.
  struct Stall {
    Deadline patience_ends;
    uint64_t progress = 0;
  };
  std::optional<Stall> stall;

 protected:
  enum class State : uint8_t { Active, Left, Ended };

  ConsumerConnection(StreamState& stream, Channel& channel, ConsumerStats identity,
                     LoanLedger ledger)
      : stream_(stream),
        channel_(channel),
        identity_(std::move(identity)),
        ledger_(std::move(ledger)) {}

  // Takes in what the consumer did without sending a message.
  virtual void collect() {}
  // The held frames will never come back, and their slots must never be written again.
  std::vector<FrameRef> write_off_loans();
  void check_loan_limit() const;

  StreamState& stream_;
  Channel& channel_;
  ConsumerStats identity_;
  LoanLedger ledger_;
  State state_ = State::Active;
  // The stream has stopped or failed. What is posted stays on loan, for the consumer to read.
  bool queue_outlives_us_ = false;
};

// These answer a consumer's first message, and throw if they cannot serve it.
std::unique_ptr<ConsumerConnection> make_live_consumer(StreamState& stream, Channel& channel,
                                                       int pid, const wire::Hello& hello);
std::unique_ptr<ConsumerConnection> make_store_consumer(StreamState& stream, Channel& channel,
                                                        int pid, const wire::Hello& hello);
std::unique_ptr<ConsumerConnection> make_stock_consumer(StreamState& stream, Channel& channel,
                                                        int pid, FormatRef greeted_with);

}  // namespace cudaipc
