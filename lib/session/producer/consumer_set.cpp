#include "session/producer/consumer_set.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/log.hpp"
#include "base/random_id.hpp"
#include "base/time_limits.hpp"
#include "session/producer/region_retention.hpp"

namespace cudaipc {
namespace {

using wire::EndReason;

// Connections that are not clients: in the handshake, leaving, or asking for a report.
constexpr size_t kSpareConnections = 64;

Bytes refusal(EndReason reason, const std::string& text) {
  return wire::encode(wire::End{reason, 0, 0, text});
}

}  // namespace

ConsumerSet::ConsumerSet(ProducerContext& context, const Options& options)
    : context_(context), max_clients_(options.max_clients), acceptor_(context, options.perms) {
  offer_.features = wire::kAllFeatures;
  offer_.stream = random_id();
  offer_.clock_offset = monotonic_clock_offset();
  offer_.content_id = options.content_id;
}

void ConsumerSet::open(Callbacks callbacks) {
  callbacks_ = std::move(callbacks);
  if (context_.gpu) offer_.gpu = context_.gpu->uuid();
  acceptor_.start([this](Listener::Connection connection) {
    add_peer(std::move(connection));
    // A refused connection's descriptor is needed for the next one.
    remove_closed();
  });
}

void ConsumerSet::stop_listening(bool as_end_of_stream) {
  acceptor_.stop();
  for (Peer& peer : peers_) {
    if (peer.consumer) continue;
    // Both dialects understand stock's EOS, and we do not know yet which this one speaks.
    if (peer.greeted_with && as_end_of_stream) {
      send_last_message(peer, wire::frame_message(wire::Type::Eos));
    }
    peer.closing = true;
  }
}

void ConsumerSet::disconnect() {
  for (Peer& peer : peers_) {
    if (!peer.consumer || !peer.consumer->maps_legacy_memory()) peer.closing = true;
  }
}

void ConsumerSet::add_peer(Listener::Connection connection) {
  if (peers_.size() >= size_t{max_clients_} + kSpareConnections) {
    const auto oldest =
        std::ranges::find_if(peers_, [](const Peer& peer) { return !peer.consumer; });
    if (oldest != peers_.end()) {
      CUDAIPC_LOG(Producer, Info,
                  context_.address.quoted() + ": Closed the connection of process " +
                      std::to_string(oldest->pid) + ", which never joined, to make room.");
      oldest->closing = true;
    }
  }
  const bool permitted = connection.permitted;
  const bool out_of_fds = connection.out_of_fds;
  Peer& peer = peers_.emplace_back(next_peer_id_++, std::move(connection));
  peer.connected_before_first_frame = context_.history.count() == 0;
  CUDAIPC_LOG(Producer, Debug,
              context_.address.quoted() + ": Process " + std::to_string(peer.pid) + " connected.");
  if (!permitted) {
    CUDAIPC_LOG(Producer, Warning,
                context_.address.quoted() + ": Denied process " + std::to_string(peer.pid) +
                    ", whose user does not pass perms.");
    send_last_message(
        peer, refusal(EndReason::Denied, "Run as the producer's user, or widen its perms."));
    peer.closing = true;
    return;
  }
  try {
    // The rest are kept for new regions, without which the stream would stop for everybody.
    if (out_of_fds || !has_free_fds(fd_headroom())) throw system_error("accept a consumer", EMFILE);
    peer.channel.watch(
        *context_.loop,
        [step = context_.locked([this, id = peer.id] { on_socket_ready(id); })](bool) { step(); });
    send_greetings();
  } catch (const Error& error) {
    refuse_or_evict(peer, error);
  }
}

void ConsumerSet::set_format(FormatRef format) {
  if (!format_) offer_.first_caps = format->cuda_caps();
  format_ = std::move(format);
  send_greetings();
}

void ConsumerSet::send_greetings() {
  for (Peer& peer : peers_) {
    if (peer.greeted_with || peer.answered || peer.closing) continue;
    if (!format_) {
      if (context_.history.finished()) {
        send_last_message(peer, wire::frame_message(wire::Type::Eos));
      } else if (!context_.failure.empty()) {
        send_last_message(peer, refusal(EndReason::Failed, context_.failure));
      }
      continue;
    }
    peer.greeted_with = format_;
    try {
      peer.channel.send(
          wire::encode(wire::Greeting{getpid(), context_.transport, format_->cuda_caps(), offer_}));
    } catch (const Error& error) {
      refuse_or_evict(peer, error);
    }
  }
}

bool ConsumerSet::awaits_lossless_handshake() {
  acceptor_.accept_waiting();
  return std::ranges::any_of(peers_, [](const Peer& peer) {
    return peer.wants_lossless && peer.greeted_with && !peer.consumer && !peer.answered &&
           !peer.closing;
  });
}

void ConsumerSet::on_socket_ready(uint64_t id) {
  const auto found = std::ranges::find(peers_, id, &Peer::id);
  if (found == peers_.end()) return;
  Peer& peer = *found;
  try {
    peer.channel.flush();
    const bool open = peer.channel.receive([&](const wire::Message& message) {
      if (peer.consumer) {
        peer.consumer->on_message(message);
      } else if (!peer.answered) {
        on_first_message(peer, message);
      }
      return true;
    });
    if (!open) peer.closing = true;
    // A stock source that cannot use the greeting's caps closes without a word.
    if (!open && context_.gpu && peer.greeted_with && !peer.consumer && !peer.answered &&
        !peer.greeted_with->is_known_to_stock()) {
      context_.warn(
          "A consumer left before it had joined. If it is a stock cudaipcsrc, it cannot read " +
          peer.greeted_with->contents() + ". Use cudaipcsrc2 in that process.");
    }
    if (peer.consumer && !peer.closing) peer.consumer->service();
  } catch (const Error& error) {
    refuse_or_evict(peer, error);
  }
}

void ConsumerSet::on_first_message(Peer& peer, const wire::Message& message) {
  using wire::Type;
  if (message.type == Type::Inspect) {
    return send_last_message(peer, wire::encode(callbacks_.collect_stats()));
  }
  if (message.type == Type::Fin) return send_last_message(peer, {});
  if (!peer.greeted_with || (message.type != Type::Hello && message.type != Type::NeedData)) {
    throw_malformed("it did not begin with a handshake");
  }
  check_admission();
  if (message.type == Type::NeedData) {
    check_has_live_stream();
    peer.consumer = make_stock_consumer(context_, peer.channel, peer.pid, peer.greeted_with);
    peer.consumer->on_message(message);
  } else {
    const auto hello = wire::decode<wire::Hello>(message.payload);
    if (hello.delivery != Delivery::Store) check_has_live_stream();
    require_readable_format(*format_, hello.features);
    const auto make = hello.delivery == Delivery::Store ? make_store_consumer : make_live_consumer;
    peer.consumer = make(context_, peer.channel, peer.pid, hello);
  }
  CUDAIPC_LOG(Producer, Info,
              context_.address.quoted() + ": Accepted " + peer.consumer->name() +
                  ", with delivery=" + name_of(peer.consumer->delivery()) + ".");
  callbacks_.on_joined(*peer.consumer, peer.connected_before_first_frame);
}

void ConsumerSet::check_admission() const {
  if (clients() >= max_clients_) {
    throw Error(Errc::Refused, "It already serves " + std::to_string(max_clients_) +
                                   " consumers. Stop one, or raise max-clients on the sink.");
  }
  // Those that were accepted together have each brought one more descriptor since.
  if (!has_free_fds(fd_headroom() - 1)) throw system_error("accept a consumer", EMFILE);
}

void ConsumerSet::check_has_live_stream() const {
  if (context_.served == &context_.history) return;
  throw Error(Errc::Refused,
              "It decodes frames on demand, and so has no stream to follow. Read it by index, with "
              "a FrameStore or a BatchReader.");
}

void ConsumerSet::send_last_message(Peer& peer, Bytes message) noexcept {
  peer.answered = true;
  try {
    if (!message.empty()) peer.channel.send(std::move(message));
  } catch (const Error& error) {
    CUDAIPC_LOG(Producer, Info,
                context_.address.quoted() + ": Could not answer process " +
                    std::to_string(peer.pid) + ". " + error.what());
    peer.closing = true;
  }
}

void ConsumerSet::refuse_or_evict(Peer& peer, const Error& error) noexcept {
  const bool broke_protocol = error.code() == Errc::Protocol;
  if (!peer.consumer) {
    context_.warn("Refused consumer " + std::to_string(peer.pid) + ". " + error.what());
    send_last_message(
        peer, refusal(broke_protocol ? EndReason::Violation : EndReason::Refused, error.what()));
    peer.closing = true;
    return;
  }
  const auto close_after = [&](const Error& last_error) {
    CUDAIPC_LOG(Producer, Info,
                context_.address.quoted() + ": Closed the connection of " + peer.consumer->name() +
                    ". " + last_error.what());
    peer.closing = true;
  };
  if (peer.consumer->has_ended()) return close_after(error);
  peer.closing = broke_protocol;
  ++departed_.evicted;
  context_.warn("Evicted " + peer.consumer->name() + ". " + error.what());
  try {
    peer.consumer->end(broke_protocol ? EndReason::Violation : EndReason::Evicted, error.what());
  } catch (const Error& while_ending) {
    close_after(while_ending);
  }
}

void ConsumerSet::evict(ConsumerConnection& consumer, const std::string& why) {
  for (Peer& peer : peers_) {
    if (peer.consumer.get() == &consumer) refuse_or_evict(peer, Error(Errc::Evicted, why));
  }
}

void ConsumerSet::service() {
  each([](ConsumerConnection& consumer) { consumer.service(); });
}

void ConsumerSet::wake_early(unsigned count) {
  if (count == 0) return;
  each_active([&](ConsumerConnection& consumer) {
    if (count > 0 && consumer.wake_early()) --count;
  });
}

bool ConsumerSet::is_over(const Peer& peer) {
  if (peer.closing) return true;
  if (peer.channel.unsent_bytes() > 0) return false;
  return peer.consumer ? peer.consumer->has_ended() && !peer.consumer->maps_legacy_memory()
                       : peer.answered;
}

void ConsumerSet::record_departure(Peer& peer) {
  std::vector<std::shared_ptr<Region>> still_read;
  for (const FrameRef& frame : peer.consumer->on_disconnected()) {
    still_read.push_back(frame->slot->region());
  }
  const LoanLedger& ledger = peer.consumer->ledger();
  CUDAIPC_LOG(Producer, Info,
              context_.address.quoted() + ": Disconnected " + peer.consumer->name() + ", with " +
                  std::to_string(ledger.sent()) + " frames sent, " +
                  std::to_string(ledger.dropped()) + " dropped and " +
                  std::to_string(still_read.size()) + " never released.");
  if (context_.transport == Transport::Legacy && !still_read.empty()) {
    retain_regions_until_exit(peer.pid, std::move(still_read), context_.loop);
  }
  departed_.sent += ledger.sent();
  departed_.dropped += ledger.dropped();
}

void ConsumerSet::remove_closed() {
  bool consumer_left = false;
  peers_.remove_if([&](Peer& peer) {
    if (!is_over(peer)) return false;
    if (peer.consumer) record_departure(peer);
    consumer_left = consumer_left || peer.consumer != nullptr;
    return true;
  });
  if (consumer_left) shrink_pool();
}

// The pool may have grown to serve a consumer that has left. But a region that is idle at this
// moment may be in the others' regular use, and they would all have to import its replacement.
void ConsumerSet::shrink_pool() {
  if (clients() == 0) {
    shrink_timer_.cancel();
    context_.pool->trim();
  } else if (!shrink_timer_) {
    context_.pool->reset_use();
    shrink_timer_ =
        context_.loop->call_at(Clock::now() + time_limits::kUnusedRegion, context_.locked([this] {
          shrink_timer_.cancel();
          context_.pool->trim_unused();
        }));
  }
}

ConsumerConnection* ConsumerSet::largest_holder() {
  ConsumerConnection* largest = nullptr;
  each([&](ConsumerConnection& consumer) {
    if (consumer.has_ended()) return;
    if (largest == nullptr || consumer.frames_kept() > largest->frames_kept()) {
      largest = &consumer;
    }
  });
  return largest;
}

unsigned ConsumerSet::clients() const {
  return static_cast<unsigned>(std::ranges::count_if(peers_, [](const Peer& peer) {
    return peer.consumer && peer.consumer->is_active() && !peer.closing;
  }));
}

void ConsumerSet::add_stats(PublisherStats& stats) const {
  stats.sent = departed_.sent;
  stats.dropped = departed_.dropped;
  stats.evicted = departed_.evicted;
  for (const Peer& peer : peers_) {
    if (!peer.consumer) continue;
    ConsumerStats consumer = peer.consumer->stats();
    stats.sent += consumer.sent;
    stats.dropped += consumer.dropped;
    if (peer.consumer->is_active()) stats.consumers.push_back(std::move(consumer));
  }
}

}  // namespace cudaipc
