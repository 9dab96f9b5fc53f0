#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "session/producer/consumer_connection.hpp"
#include "transport/listener.hpp"

namespace cudaipc {

// A Publisher's connections: it accepts, greets and admits them, and clears them away.
// It is used under the Publisher's lock.
class ConsumerSet {
 public:
  struct Hooks {
    // Turns a step into a handler for the event loop, which takes the lock and calls tidy().
    std::function<std::function<void()>(std::function<void()>)> locked;
    std::function<void(ConsumerConnection&)> on_joined;
    std::function<void(std::string)> warn;
    std::function<PublisherStats()> report;
  };

  ConsumerSet(StreamState& stream, const Address& address, unsigned perms, uint32_t max_clients);

  // Begins to accept.
  void open(Hooks hooks);
  // Frees the address, and tells those who have not joined yet that the stream is over.
  void stop_listening(bool as_end_of_stream);
  // Hangs up on everybody who need not linger.
  void disconnect();

  void set_format(FormatRef format, uint64_t stream_id);
  // Greets those who still wait for it, if there is something to say.
  void greet();

  // Runs `action` on each link. One that throws is ended, and the others go on.
  template <typename Action>
  void each_link(const Action& action) {
    for (Peer& peer : peers_) {
      if (!peer.link || peer.closing) continue;
      try {
        action(*peer.link);
      } catch (const Error& error) {
        dismiss(peer, error);
      }
    }
  }

  // Ends a link that is in the producer's way.
  void evict(ConsumerConnection& link, const std::string& why);
  // Closes the connections that are over.
  void tidy();

  [[nodiscard]] unsigned clients() const;
  [[nodiscard]] bool empty() const { return peers_.empty(); }
  // Fills in the consumers and their totals.
  void add_stats(PublisherStats& stats) const;

 private:
  struct Peer {
    Peer(uint64_t peer_id, int process, Fd socket)
        : id(peer_id), pid(process), channel(std::move(socket)) {}

    uint64_t id;
    int pid;
    Channel channel;
    FormatRef greeted_with;
    std::unique_ptr<ConsumerConnection> link;
    bool answered = false;  // Has had its last word; closes once that is sent.
    bool closing = false;   // Closes at the next tidy().
  };

  void listen();
  void accept_callers();
  void admit(Listener::Caller caller);
  void serve(uint64_t id);
  void on_first_message(Peer& peer, const wire::Message& message);
  void dismiss(Peer& peer, const Error& error) noexcept;
  static void answer(Peer& peer, Bytes last_word) noexcept;
  [[nodiscard]] static bool is_over(const Peer& peer);
  void settle_accounts(Peer& peer);

  StreamState& stream_;
  uint32_t max_clients_;
  Hooks hooks_;
  std::optional<Listener> listener_;
  EventLoop::Watch listening_;
  FormatRef format_;
  uint64_t stream_id_ = 0;
  std::list<Peer> peers_;
  uint64_t next_peer_id_ = 0;
  PublisherStats departed_;  // Only its totals.
};

}  // namespace cudaipc
