#include "session/producer/consumer_set.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "session/producer/region_retention.hpp"

namespace cudaipc {
namespace {

using namespace std::chrono_literals;
using wire::EndReason;

// Connections that are not clients: in the handshake, leaving, or asking for a report.
constexpr size_t kSpareConnections = 64;

Bytes refusal(EndReason reason, const std::string& text) {
  return wire::encode(wire::End{reason, 0, 0, text});
}

}  // namespace

ConsumerSet::ConsumerSet(StreamState& stream, const Address& address, unsigned perms,
                         uint32_t max_clients)
    : stream_(stream), max_clients_(max_clients), listener_(std::in_place, address, perms) {}

void ConsumerSet::open(Hooks hooks) {
  hooks_ = std::move(hooks);
  listen();
}

void ConsumerSet::listen() {
  if (!listener_) return;
  listening_ = stream_.loop->watch(
      listener_->fd(), [step = hooks_.locked([this] { accept_callers(); })](bool) { step(); });
}

void ConsumerSet::stop_listening(bool as_end_of_stream) {
  listening_.cancel();
  listener_.reset();
  for (Peer& peer : peers_) {
    if (peer.link) continue;
    // Both dialects understand stock's EOS, and we do not know yet which this one speaks.
    if (peer.greeted_with && as_end_of_stream) answer(peer, wire::frame_message(wire::Type::Eos));
    peer.closing = true;
  }
}

void ConsumerSet::disconnect() {
  for (Peer& peer : peers_) {
    if (!peer.link || !peer.link->must_linger()) peer.closing = true;
  }
}

void ConsumerSet::accept_callers() {
  try {
    for (size_t turn = 0; listener_ && turn < kSpareConnections; ++turn) {
      auto caller = listener_->accept();
      if (!caller) return;
      admit(std::move(*caller));
      tidy();
      listener_->refill_reserve();
    }
  } catch (const Error& error) {
    // The caller is still waiting, so the loop would spin if we went on listening now.
    hooks_.warn(error.what());
    listening_ = stream_.loop->call_at(Clock::now() + 100ms, hooks_.locked([this] { listen(); }));
  }
}

void ConsumerSet::admit(Listener::Caller caller) {
  if (peers_.size() >= size_t{max_clients_} + kSpareConnections) {
    const auto silent = std::ranges::find_if(peers_, [](const Peer& peer) { return !peer.link; });
    if (silent != peers_.end()) silent->closing = true;
  }
  Peer& peer = peers_.emplace_back(next_peer_id_++, caller.pid, std::move(caller.socket));
  if (!caller.permitted) {
    answer(peer, refusal(EndReason::Denied, "Run as the producer's user, or widen its perms."));
    peer.closing = true;
    return;
  }
  try {
    if (caller.out_of_fds) throw system_error("accept a consumer", EMFILE);
    peer.channel.watch(*stream_.loop, [step = hooks_.locked([this, id = peer.id] { serve(id); })](
                                          bool) { step(); });
    greet();
  } catch (const Error& error) {
    dismiss(peer, error);
  }
}

void ConsumerSet::set_format(FormatRef format, uint64_t stream_id) {
  format_ = std::move(format);
  stream_id_ = stream_id;
  greet();
}

void ConsumerSet::greet() {
  for (Peer& peer : peers_) {
    if (peer.greeted_with || peer.answered || peer.closing) continue;
    if (!format_) {
      if (stream_.finished) answer(peer, wire::frame_message(wire::Type::Eos));
      if (!stream_.failure.empty()) answer(peer, refusal(EndReason::Failed, stream_.failure));
      continue;
    }
    wire::Offer offer;
    offer.stream = stream_id_;
    if (stream_.gpu) offer.gpu = stream_.gpu->uuid();
    peer.greeted_with = format_;
    try {
      peer.channel.send(
          wire::encode(wire::Greeting{getpid(), stream_.transport, format_->cuda_caps(), offer}));
    } catch (const Error& error) {
      dismiss(peer, error);
    }
  }
}

void ConsumerSet::serve(uint64_t id) {
  const auto found = std::ranges::find(peers_, id, &Peer::id);
  if (found == peers_.end()) return;
  Peer& peer = *found;
  try {
    peer.channel.flush();
    const bool open = peer.channel.receive([&](const wire::Message& message) {
      if (peer.link) {
        peer.link->on_message(message);
      } else if (!peer.answered) {
        on_first_message(peer, message);
      }
      return true;
    });
    if (!open) peer.closing = true;
    if (peer.link && !peer.closing) peer.link->service();
  } catch (const Error& error) {
    dismiss(peer, error);
  }
}

void ConsumerSet::on_first_message(Peer& peer, const wire::Message& message) {
  using wire::Type;
  if (message.type == Type::Inspect) return answer(peer, wire::encode(hooks_.report()));
  if (message.type == Type::Fin) return answer(peer, {});
  if (!peer.greeted_with || (message.type != Type::Hello && message.type != Type::NeedData)) {
    throw_malformed("it did not begin with a handshake");
  }
  if (clients() >= max_clients_) {
    throw Error(Errc::Refused, "It already serves " + std::to_string(max_clients_) +
                                   " consumers. Stop one, or raise max-clients on the sink.");
  }
  if (message.type == Type::NeedData) {
    peer.link = make_stock_consumer(stream_, peer.channel, peer.pid, peer.greeted_with);
    peer.link->on_message(message);
  } else {
    const auto hello = wire::decode<wire::Hello>(message.payload);
    const auto make = hello.delivery == Delivery::Store ? make_store_consumer : make_live_consumer;
    peer.link = make(stream_, peer.channel, peer.pid, hello);
  }
  hooks_.on_joined(*peer.link);
}

void ConsumerSet::answer(Peer& peer, Bytes last_word) noexcept {
  peer.answered = true;
  try {
    if (!last_word.empty()) peer.channel.send(std::move(last_word));
  } catch (const Error&) {
    peer.closing = true;
  }
}

void ConsumerSet::dismiss(Peer& peer, const Error& error) noexcept {
  const bool at_fault = error.code() == Errc::Protocol;
  if (!peer.link) {
    hooks_.warn("Refused consumer " + std::to_string(peer.pid) + ". " + error.what());
    answer(peer, refusal(at_fault ? EndReason::Violation : EndReason::Refused, error.what()));
    peer.closing = true;
    return;
  }
  const bool ended_before = peer.link->has_ended();
  peer.closing = at_fault || ended_before;
  if (ended_before) return;
  ++departed_.evicted;
  hooks_.warn("Evicted " + peer.link->name() + ". " + error.what());
  try {
    peer.link->end(at_fault ? EndReason::Violation : EndReason::Evicted, error.what());
  } catch (const Error&) {
    peer.closing = true;
  }
}

void ConsumerSet::evict(ConsumerConnection& link, const std::string& why) {
  for (Peer& peer : peers_) {
    if (peer.link.get() == &link) dismiss(peer, Error(Errc::Evicted, why));
  }
}

bool ConsumerSet::is_over(const Peer& peer) {
  if (peer.closing) return true;
  if (peer.channel.unsent_bytes() > 0) return false;
  return peer.link ? peer.link->has_ended() && !peer.link->must_linger() : peer.answered;
}

void ConsumerSet::settle_accounts(Peer& peer) {
  std::vector<std::shared_ptr<Region>> still_read;
  for (const FrameRef& frame : peer.link->hang_up()) still_read.push_back(frame->slot->region());
  if (stream_.transport == Transport::Legacy && !still_read.empty()) {
    retain_regions_until_exit(peer.pid, std::move(still_read), stream_.loop);
  }
  departed_.sent += peer.link->ledger().sent();
  departed_.dropped += peer.link->ledger().dropped();
}

void ConsumerSet::tidy() {
  bool consumer_left = false;
  peers_.remove_if([&](Peer& peer) {
    if (!is_over(peer)) return false;
    if (peer.link) settle_accounts(peer);
    consumer_left = consumer_left || peer.link != nullptr;
    return true;
  });
  // The pool grew to serve that consumer.
  if (consumer_left) stream_.pool->trim();
}

unsigned ConsumerSet::clients() const {
  return static_cast<unsigned>(std::ranges::count_if(peers_, [](const Peer& peer) {
    return peer.link && peer.link->is_active() && !peer.closing;
  }));
}

void ConsumerSet::add_stats(PublisherStats& stats) const {
  stats.sent = departed_.sent;
  stats.dropped = departed_.dropped;
  stats.evicted = departed_.evicted;
  for (const Peer& peer : peers_) {
    if (!peer.link) continue;
    ConsumerStats consumer = peer.link->stats();
    stats.sent += consumer.sent;
    stats.dropped += consumer.dropped;
    if (peer.link->is_active()) stats.consumers.push_back(std::move(consumer));
  }
}

}  // namespace cudaipc
