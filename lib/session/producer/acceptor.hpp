#pragma once

#include <functional>
#include <optional>

#include "session/producer/producer_context.hpp"
#include "transport/file_watch.hpp"
#include "transport/listener.hpp"

namespace cudaipc {

// Keeps a producer reachable at its address: it accepts connections, and makes the socket again if
// somebody deletes it. The ConsumerSet owns it. It has no lock of its own: it runs under the
// publisher's, mostly on the I/O thread.
class Acceptor {
 public:
  using OnConnection = std::function<void(Listener::Connection)>;

  // Takes the address at once, and throws if it cannot.
  Acceptor(ProducerContext& context, unsigned perms);

  void start(OnConnection on_connection);
  // Accepts the connections that are waiting now, without waiting for the I/O thread to notice
  // them.
  void accept_waiting();
  // Frees the address.
  void stop();

 private:
  void watch_socket();
  void watch_file();
  void restore_socket();

  ProducerContext& context_;
  unsigned perms_;
  OnConnection on_connection_;
  std::optional<Listener> listener_;
  bool stopped_ = false;
  EventLoop::Watch socket_watch_;
  std::optional<FileWatch> file_watch_;
  EventLoop::Watch restore_timer_;
};

}  // namespace cudaipc
