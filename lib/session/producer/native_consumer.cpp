#include "session/producer/native_consumer.hpp"

#include <unistd.h>

#include "base/limits.hpp"

namespace cudaipc {
namespace {

ConsumerStats identity_of(int pid, const wire::Hello& hello) {
  ConsumerStats identity;
  identity.pid = pid;
  identity.program = hello.program;
  identity.delivery = hello.delivery;
  return identity;
}

}  // namespace

void require_readable_format(const StreamFormat& format, uint64_t features) {
  if ((features & wire::kFeatureMoreFormats) != 0 || format.is_known_to_stock()) return;
  throw Error(Errc::Refused, "The stream has " + format.contents() +
                                 ", which gst-cudaipc 1.0 cannot read. Update the consumer.");
}

NativeConsumer::NativeConsumer(ProducerContext& context, Channel& channel, int pid,
                               const wire::Hello& hello, LoanLedger::TakeBack take_back)
    : ConsumerConnection(context, channel, identity_of(pid, hello),
                         LoanLedger(hello.delivery, hello.buffer_size,
                                    hello.max_held + limits::kSpareLoans, std::move(take_back))),
      features_(hello.features & wire::kAllFeatures) {}

wire::Welcome NativeConsumer::make_welcome() const {
  wire::Welcome welcome;
  welcome.features = features_;
  welcome.history = context_.history.limit();
  return welcome;
}

void NativeConsumer::on_message(const wire::Message& message) {
  if (message.type == wire::Type::Unmapped) {
    const uint64_t id = wire::decode<wire::Unmapped>(message.payload).value;
    regions_.erase(id);
    retiring_.erase(id);
  } else if (message.type == wire::Type::Leave && is_active()) {
    state_ = State::Left;
    ledger_.withdraw();
  } else if (!wire::is_native(message.type) || message.type == wire::Type::Hello) {
    throw_malformed("it sent a message that has no place after the handshake");
  }
}

void NativeConsumer::send(Bytes message, std::shared_ptr<const Fd> fd) {
  ++messages_sent_;
  channel_.send(std::move(message), std::move(fd));
}

bool NativeConsumer::send_prerequisites(const PublishedFrame& frame) {
  if (frame.slot && !regions_.contains(frame.slot->region()->handle().key.region)) {
    const std::shared_ptr<Region>& region = frame.slot->region();
    const RegionHandle& handle = region->handle();
    // Otherwise a frozen consumer would pin one more set of regions at each change of caps.
    if (!retiring_.empty()) return false;
    regions_.insert(handle.key.region);
    ++identity_.imports;
    send(wire::encode(wire::Region{handle.key.region, handle.size, handle.legacy}),
         handle.fd ? std::shared_ptr<const Fd>(region, &handle.fd) : nullptr);
  }
  send_format(frame.format);
  return true;
}

void NativeConsumer::send_format(const FormatRef& format) {
  if (!format || format == format_) return;
  require_readable_format(*format, features_);
  format_ = format;
  send(wire::encode(wire::Format{format_->caps()}));
}

wire::FramePlace NativeConsumer::place_of(const PublishedFrame& frame, uint64_t sequence) const {
  if (!frame.slot) return {messages_sent_, sequence, 0, 0, {}};
  return {messages_sent_, sequence, frame.slot->region()->handle().key.region, frame.slot->offset(),
          frame.layout};
}

void NativeConsumer::release(uint64_t loan) {
  if (!ledger_.release(loan)) throw_malformed("it released a frame that it does not hold");
}

void NativeConsumer::retire(const std::shared_ptr<Region>& region) {
  const uint64_t id = region->handle().key.region;
  if (regions_.erase(id) == 0) return;
  retiring_[id] = context_.transport == Transport::Legacy ? region : nullptr;
  send(wire::encode(wire::Retire{id}));
}

void NativeConsumer::end(wire::EndReason reason, const std::string& text) {
  if (has_ended()) return;
  state_ = State::Ended;
  queue_outlives_producer_ =
      reason == wire::EndReason::Stopped || reason == wire::EndReason::Failed;
  if (queue_outlives_producer_) {
    ledger_.drop_waiting();
  } else {
    ledger_.drop_oldest(0);
    quarantine_held_frames();
  }
  send(wire::encode(wire::End{reason, ledger_.offered(), context_.history.count(),
                              text.substr(0, limits::kTextBytes)}));
}

bool NativeConsumer::exit_would_spoil_held_frames() const {
  // A consumer in this very process ends with it.
  return context_.transport == Transport::Legacy && !ledger_.held().empty() &&
         identity_.pid != getpid();
}

bool NativeConsumer::maps_legacy_memory() const {
  return context_.transport == Transport::Legacy && (!regions_.empty() || !retiring_.empty());
}

}  // namespace cudaipc
