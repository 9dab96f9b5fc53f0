#pragma once

#include <memory>

#include "session/consumer/producer_connection.hpp"
#include "session/consumer/subscriber.hpp"

namespace cudaipc {

// A connection that follows a live stream, in our protocol or in stock's. ProducerConnection says
// who owns it. Only the reading thread calls pull(), has_frame() and prepare_to_sleep().
class LiveConnection : public ProducerConnection {
 public:
  struct Pulled {
    // Kind::TimedOut if there is nothing now. Kind::EndOfStream leaves the connection usable.
    Received received;
    bool is_last = false;  // The producer has stopped: nothing can follow.
  };

  // Asks for frames. Later calls do nothing.
  virtual void join() = 0;
  // Never blocks. Throws once the connection has failed.
  virtual Pulled pull() = 0;
  // After a pull() with nothing: whether a frame has come in that on_change will not announce.
  [[nodiscard]] virtual bool has_frame() const { return false; }
  // Asks the producer to ring the doorbell for its next frame or, with `wake_early`, just before.
  virtual void prepare_to_sleep(bool /*wake_early*/) {}

 protected:
  using ProducerConnection::ProducerConnection;
};

std::shared_ptr<LiveConnection> make_native_live_connection(Channel channel,
                                                            ProducerConnection::Setup setup,
                                                            const SubscriberOptions& options,
                                                            std::shared_ptr<const Fd> doorbell);
std::shared_ptr<LiveConnection> make_stock_live_connection(Channel channel,
                                                           ProducerConnection::Setup setup,
                                                           const SubscriberOptions& options);

// The nanoseconds between frames at `max_rate`.
inline uint64_t interval_for(double max_rate) {
  return max_rate > 0 ? static_cast<uint64_t>(1e9 / max_rate) : 0;
}

inline Received received_as(Received::Kind kind) {
  Received received;
  received.kind = kind;
  return received;
}

inline Received received_as(Frame frame) {
  Received received = received_as(frame ? Received::Kind::Frame : Received::Kind::TimedOut);
  received.frame = std::move(frame);
  return received;
}

inline Received notice_of(std::string text) {
  Received received = received_as(Received::Kind::Notice);
  received.notice = std::move(text);
  return received;
}

}  // namespace cudaipc
