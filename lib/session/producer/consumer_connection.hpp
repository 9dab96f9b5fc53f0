#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "session/producer/flow_control.hpp"
#include "session/producer/late_join_state.hpp"
#include "session/producer/loan_ledger.hpp"
#include "session/producer/producer_context.hpp"
#include "transport/channel.hpp"
#include "wire/native.hpp"

namespace cudaipc {

// The producer's end of one consumer's connection, after the handshake. The ConsumerSet owns it.
// Any thread calls it under the publisher's lock, and it never blocks. If a method throws, that
// consumer is evicted.
class ConsumerConnection {
 public:
  ConsumerConnection(const ConsumerConnection&) = delete;
  ConsumerConnection& operator=(const ConsumerConnection&) = delete;
  virtual ~ConsumerConnection() = default;

  virtual void on_message(const wire::Message& message) = 0;
  // Collects releases, and sends what has become possible.
  virtual void service() = 0;
  // A frame is about to be offered. Returns whether that made it wake the consumer.
  virtual bool wake_early() { return false; }
  virtual void offer_frame(const FrameRef& /*frame*/) {}
  virtual void offer_event(const SharedMessage& /*event*/) {}
  // Counts frames as dropped that were announced during the consumer's handshake.
  virtual void count_missed_frames(uint64_t /*count*/) {}
  // The stream has finished, or has resumed.
  virtual void on_finished_changed() {}
  virtual void retire(const std::shared_ptr<Region>& /*region*/) {}
  // Sends nothing more, and says why where the protocol can.
  virtual void end(wire::EndReason reason, const std::string& text) = 0;
  // The producer is about to stop; the consumer still gets what is queued.
  virtual void prepare_to_stop() {}

  // Whether the producer could exit now without taking anything from this consumer.
  [[nodiscard]] virtual bool is_safe_from_exit() const = 0;
  // While it does, the connection stays open even after its end, to hear of the unmapping.
  [[nodiscard]] virtual bool maps_legacy_memory() const { return false; }

  // The frames whose slots it keeps from being reused.
  [[nodiscard]] virtual size_t frames_kept() const { return ledger_.outstanding(); }

  // The socket has closed. Returns the frames that the consumer may still be reading.
  std::vector<FrameRef> on_disconnected();

  // How it stands towards a goal, after collecting its releases if it is in the way.
  FlowControl::Consumer flow_state(FlowControl::Goal goal);

  // Call it after each offer. overdue_since() is then the time of the last offer before which the
  // consumer had taken or released a frame, or had none to deal with.
  void note_progress(Deadline now);
  [[nodiscard]] Deadline overdue_since() const { return overdue_since_; }

  [[nodiscard]] bool is_active() const { return state_ == State::Active; }
  [[nodiscard]] bool has_ended() const { return state_ == State::Ended; }
  [[nodiscard]] Delivery delivery() const { return identity_.delivery; }
  [[nodiscard]] LoanLedger& ledger() { return ledger_; }
  [[nodiscard]] ConsumerStats stats() const;
  // For messages: "consumer 1234 (recorder)".
  [[nodiscard]] std::string name() const;

  std::optional<FlowControl::Stall> stall;

 protected:
  enum class State : uint8_t {
    Active,
    Left,  // It wants no more frames, but may still hold some.
    Ended,
  };

  ConsumerConnection(ProducerContext& context, Channel& channel, ConsumerStats identity,
                     LoanLedger ledger)
      : context_(context),
        channel_(channel),
        identity_(std::move(identity)),
        ledger_(std::move(ledger)) {}

  // Learns what the consumer has taken and released without sending a message.
  virtual void collect_releases() {}
  // The held frames will never come back, so their slots must never be written again.
  std::vector<FrameRef> quarantine_held_frames();
  void check_loan_limit() const;

  ProducerContext& context_;
  Channel& channel_;
  ConsumerStats identity_;
  LoanLedger ledger_;
  State state_ = State::Active;
  // Set once the stream has stopped or failed. Posted frames then stay on loan, to be read later.
  bool queue_outlives_producer_ = false;

 private:
  Deadline overdue_since_ = Clock::now();
  uint64_t noted_progress_ = 0;
  uint64_t noted_drops_ = 0;
};

// Throws Errc::Refused unless a native consumer with these features can read such frames.
void require_readable_format(const StreamFormat& format, uint64_t features);

// These answer a consumer's first message, and throw if they cannot serve it.
std::unique_ptr<ConsumerConnection> make_live_consumer(ProducerContext& context, Channel& channel,
                                                       int pid, const wire::Hello& hello);
std::unique_ptr<ConsumerConnection> make_store_consumer(ProducerContext& context, Channel& channel,
                                                        int pid, const wire::Hello& hello);
std::unique_ptr<ConsumerConnection> make_stock_consumer(ProducerContext& context, Channel& channel,
                                                        int pid, FormatRef greeted_with);

}  // namespace cudaipc
