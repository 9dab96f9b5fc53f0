#include "capi/subscriber.hpp"

#include <cmath>

#include "capi/boundary.hpp"
#include "capi/frame.hpp"

using namespace cudaipc;
using namespace cudaipc::capi;

struct cudaipc_subscriber {
  explicit cudaipc_subscriber(SubscriberOptions options) : session(std::move(options)) {}

  ProcessStamp stamp;
  Subscriber session;
  DeadlineMutex reading;
  Frame in_hand;  // Under `reading`. It stays for the next call if its copy fails.
  FrameMaker frames;
  Warnings warnings;
};

namespace cudaipc::capi {

SubscriberOptions session_options(const char* address, const cudaipc_subscriber_options& given) {
  require(address != nullptr, "The address is NULL");
  require(given.delivery == CUDAIPC_DELIVERY_LATEST || given.delivery == CUDAIPC_DELIVERY_LOSSLESS,
          "delivery must be latest or lossless");
  require(static_cast<unsigned>(given.reconnect) <= CUDAIPC_RECONNECT_ALWAYS,
          "reconnect must be never, on-error or always");
  require(std::isfinite(given.max_rate) && given.max_rate >= 0,
          "max_rate must be a number of frames a second, or 0 for all");
  SubscriberOptions options;
  options.address = address;
  options.delivery = static_cast<Delivery>(given.delivery);
  if (given.buffer_size != 0) {
    options.buffer_size = given.buffer_size;
  } else if (options.delivery == Delivery::Latest) {
    options.buffer_size = 1;
  }
  options.max_held = given.max_held;
  options.max_rate = given.max_rate;
  options.busy_poll = given.busy_poll != 0;
  options.reconnect = static_cast<Reconnect>(given.reconnect);
  options.connection_timeout_ms = given.connection_timeout_ms;
  options.stall_timeout_ms = given.stall_timeout_ms;
  options.choose_gpu = gpu_chooser(given.cuda_context, given.cuda_device_id);
  return options;
}

void write_subscriber_stats(const SubscriberStats& now, uint64_t copied,
                            cudaipc_subscriber_stats* stats) {
  write_stats({.struct_size = 0,
               .ipc_mode = now.transport ? static_cast<cudaipc_ipc_mode>(*now.transport)
                                         : CUDAIPC_IPC_MODE_AUTO,
               .connected = now.connected ? 1 : 0,
               .received = now.received,
               .dropped = now.dropped,
               .skipped = now.skipped,
               .copied = copied,
               .held = now.held,
               .imports = now.imports,
               .reconnects = now.reconnects,
               .regions = now.regions,
               .bytes = now.bytes,
               .frame_age = now.frame_age},
              stats);
}

}  // namespace cudaipc::capi

cudaipc_status cudaipc_subscriber_open(const char* address,
                                       const cudaipc_subscriber_options* options,
                                       cudaipc_subscriber** subscriber) {
  return guarded([&] {
    auto& result = result_at(subscriber);
    result = new cudaipc_subscriber(
        session_options(address, with_defaults(CUDAIPC_SUBSCRIBER_OPTIONS_INIT, options)));
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_subscriber_get(cudaipc_subscriber* subscriber, int64_t timeout_ms,
                                      cudaipc_frame** frame) {
  return guarded([&] {
    auto& result = result_at(frame);
    auto& self = usable(subscriber);
    const Deadline deadline = deadline_of(timeout_ms);
    const DeadlineMutex::Lock lock(self.reading, deadline);
    while (lock) {
      if (self.in_hand) {
        result = self.frames.received(self.in_hand).release();
        return CUDAIPC_OK;
      }
      Received received = self.session.next(deadline);
      self.in_hand = std::move(received.frame);
      if (received.kind == Received::Kind::EndOfStream) {
        return report(CUDAIPC_END_OF_STREAM, "The stream has ended");
      }
      if (received.kind == Received::Kind::TimedOut) break;
      if (received.kind == Received::Kind::Notice) self.warnings.add(std::move(received.notice));
    }
    return report(CUDAIPC_TIMED_OUT, "No frame came in time");
  });
}

cudaipc_status cudaipc_subscriber_get_fd(cudaipc_subscriber* subscriber, int* fd) {
  return guarded([&] {
    auto& result = result_at(fd) = -1;
    result = usable(subscriber).session.fd();
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_subscriber_get_stats(cudaipc_subscriber* subscriber,
                                            cudaipc_subscriber_stats* stats) {
  return guarded([&] {
    auto& self = usable(subscriber);
    write_subscriber_stats(self.session.stats(), self.frames.copied(), stats);
    return CUDAIPC_OK;
  });
}

const char* cudaipc_subscriber_take_warning(cudaipc_subscriber* subscriber) {
  if (subscriber == nullptr || subscriber->stamp.inherited()) return nullptr;
  return take_warning(subscriber->warnings);
}

void cudaipc_subscriber_close(cudaipc_subscriber* subscriber) {
  if (subscriber != nullptr && !subscriber->stamp.inherited()) delete subscriber;
}
