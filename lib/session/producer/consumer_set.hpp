#pragma once

#include <functional>
#include <list>
#include <memory>

#include "session/producer/acceptor.hpp"
#include "session/producer/consumer_connection.hpp"

namespace cudaipc {

// A producer's connections, from their handshake to their removal. Every eviction goes through it.
// PublisherCore owns it. It has no lock of its own: any thread calls it under the publisher's.
class ConsumerSet {
 public:
  struct Options {
    unsigned perms = 0;
    uint32_t max_clients = 0;
    std::string content_id;
  };

  struct Callbacks {
    std::function<void(ConsumerConnection&, bool connected_before_first_frame)> on_joined;
    std::function<PublisherStats()> collect_stats;
  };

  ConsumerSet(ProducerContext& context, const Options& options);

  [[nodiscard]] uint64_t stream_id() const { return offer_.stream; }

  // Begins to accept.
  void open(Callbacks callbacks);
  // Frees the address, and tells those who have not joined yet that the stream is over.
  void stop_listening(bool as_end_of_stream);
  // Closes every connection whose consumer maps none of our legacy memory.
  void disconnect();

  void set_content_id(std::string id) { offer_.content_id = std::move(id); }
  void set_format(FormatRef format);
  // Greets the connections that still wait for it, if there is a format or an end to tell of.
  void send_greetings();
  // Whether somebody who connected for lossless delivery has not joined yet.
  bool awaits_lossless_handshake();

  // Runs `action` on each consumer. One for which it throws is evicted, and the others go on.
  template <typename Action>
  void each(const Action& action) {
    for (Peer& peer : peers_) {
      if (!peer.consumer || peer.closing) continue;
      try {
        action(*peer.consumer);
      } catch (const Error& error) {
        refuse_or_evict(peer, error);
      }
    }
  }

  // The same for those that still want frames.
  template <typename Action>
  void each_active(const Action& action) {
    each([&](ConsumerConnection& consumer) {
      if (consumer.is_active()) action(consumer);
    });
  }

  // Collects each consumer's releases, and sends it what has become possible.
  void service();
  // Wakes up to `count` sleeping consumers for a frame that is about to come.
  void wake_early(unsigned count);
  void evict(ConsumerConnection& consumer, const std::string& why);
  // Removes the connections that are over, and quarantines the frames that they still held.
  void remove_closed();

  // The consumer that holds and queues the most frames, or null.
  [[nodiscard]] ConsumerConnection* largest_holder();
  [[nodiscard]] unsigned clients() const;
  [[nodiscard]] bool empty() const { return peers_.empty(); }
  // Fills in the consumers and their totals.
  void add_stats(PublisherStats& stats) const;

 private:
  // One socket. It has a consumer once the handshake is done.
  struct Peer {
    Peer(uint64_t peer_id, Listener::Connection connection)
        : id(peer_id),
          pid(connection.pid),
          wants_lossless(connection.wants_lossless),
          channel(std::move(connection.socket)) {}

    uint64_t id;
    int pid;
    bool wants_lossless;
    bool connected_before_first_frame = false;
    Channel channel;
    FormatRef greeted_with;
    std::unique_ptr<ConsumerConnection> consumer;
    bool answered = false;  // It has been sent its last message, and closes once that has gone.
    bool closing = false;   // It closes at the next remove_closed().
  };

  void add_peer(Listener::Connection connection);
  void on_socket_ready(uint64_t id);
  void on_first_message(Peer& peer, const wire::Message& message);
  void check_admission() const;
  void check_has_live_stream() const;
  void refuse_or_evict(Peer& peer, const Error& error) noexcept;
  void send_last_message(Peer& peer, Bytes message) noexcept;
  [[nodiscard]] static bool is_over(const Peer& peer);
  void record_departure(Peer& peer);
  void shrink_pool();

  ProducerContext& context_;
  uint32_t max_clients_;
  Callbacks callbacks_;
  Acceptor acceptor_;
  wire::Offer offer_;
  FormatRef format_;
  std::list<Peer> peers_;
  uint64_t next_peer_id_ = 0;
  PublisherStats departed_;  // Only its totals are used.
  EventLoop::Watch shrink_timer_;
};

}  // namespace cudaipc
