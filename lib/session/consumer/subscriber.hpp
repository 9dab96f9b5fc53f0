#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/export.hpp"
#include "base/time.hpp"
#include "frame/frame.hpp"
#include "session/consumer/gpu_chooser.hpp"
#include "session/core_handle.hpp"
#include "wire/stream.hpp"

namespace cudaipc {

enum class Reconnect : uint8_t { Never = 0, OnError = 1, Always = 2 };

// Most fields carry the names and meanings of cudaipcsrc's properties.
struct SubscriberOptions {
  std::string address;
  Delivery delivery = Delivery::Latest;
  uint32_t buffer_size = 3;
  uint32_t max_held = 8;
  double max_rate = 0;
  bool busy_poll = false;
  Reconnect reconnect = Reconnect::Never;
  int64_t connection_timeout_ms = 5000;  // Negative = for ever. Unused with `reconnect`.
  int64_t stall_timeout_ms = 0;          // 0 or less = none.
  bool wants_events = false;
  // Normally the consumer connects at once, and joins as soon as it is greeted. With this it does
  // both in next(), and joins after `choose_gpu`, so that no frame is dropped while a context is
  // made.
  bool connect_on_first_read = false;
  // The caller waits for fd() only after next() has timed out, which spares a ring for each frame.
  bool reads_until_empty = false;
  // Runs in next(), once for each producer on a GPU. Empty = the primary context of that GPU.
  GpuChooser choose_gpu;
};

struct SubscriberStats {
  std::optional<Transport> transport;  // Of the present or last producer.
  bool stock = false;
  bool knows_producer_clock = false;  // Whether clock times are converted between time namespaces.
  bool connected = false;
  uint64_t received = 0;
  uint64_t dropped = 0;
  uint64_t skipped = 0;  // By max_rate.
  uint64_t imports = 0;
  uint64_t reconnects = 0;
  uint64_t regions = 0;  // Mapped now, as are `bytes`.
  uint64_t bytes = 0;
  uint64_t held = 0;
  uint64_t frame_age = kNone;  // Nanoseconds since the last frame was received.
};

struct Received {
  enum class Kind : uint8_t {
    Frame,
    Event,
    Notice,  // Something to warn of, such as a lost producer that `reconnect` will replace.
    EndOfStream,
    TimedOut,
    Interrupted,
  };

  Kind kind = Kind::TimedOut;
  Frame frame;
  Event event;
  std::string notice;
};

class SubscriberCore;

// The consuming end of a stream. A source or a C handle owns it. One thread at a time calls next(),
// and any thread may call the rest.
class CUDAIPC_EXPORT Subscriber {
 public:
  // Never blocks: it connects in the background.
  explicit Subscriber(SubscriberOptions options);
  Subscriber(const Subscriber&) = delete;
  Subscriber& operator=(const Subscriber&) = delete;
  ~Subscriber();

  // The end of the stream is final, and so is an error (Errc::NoProducer, Refused, ProducerLost,
  // Evicted, ...): every later call gives the same.
  Received next(Deadline deadline);

  // Readable when next(kNoWait) may have something; now and then it has not. The same fd serves
  // across reconnections, and stays open until the Subscriber is destroyed.
  int fd();

  // While set, next() returns Kind::Interrupted.
  void interrupt(bool interrupted);
  // Leaves the stream; next() then throws Errc::Closed. Frames that are held stay valid.
  void close() noexcept;

  [[nodiscard]] SubscriberStats stats() const;

 private:
  CoreHandle<SubscriberCore> core_;
};

}  // namespace cudaipc
