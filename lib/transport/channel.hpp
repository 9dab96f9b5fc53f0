#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "base/event_loop.hpp"
#include "base/fd.hpp"
#include "transport/fd_allowance.hpp"
#include "wire/framing.hpp"

namespace cudaipc {

// Messages and fds over a connected socket. Nothing blocks, and nothing raises SIGPIPE.
// One end of a connection owns it, and any thread calls it under that owner's lock.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}
  Channel(Channel&&) noexcept = default;
  Channel& operator=(Channel&&) = delete;

  [[nodiscard]] int fd() const { return socket_.get(); }

  // Has `handler` called whenever there is something for receive() or flush() to do.
  void watch(EventLoop& loop, EventLoop::Handler handler);
  void unwatch();
  // While paused, only a hang-up or room to write calls the handler.
  void pause_reading(bool paused);
  [[nodiscard]] bool is_paused() const { return paused_; }

  // What the socket does not take now waits for flush(). A peer that has gone is no error here:
  // receive() reports it.
  void send(Bytes bytes, std::shared_ptr<const Fd> fd = nullptr);
  void flush();
  [[nodiscard]] size_t unsent_bytes() const { return unsent_bytes_; }

  // Passes on the messages that have arrived, for as long as `on_message` returns true. Returns
  // false once the peer has closed and all its messages have been passed on.
  bool receive(const std::function<bool(const wire::Message&)>& on_message);
  // The fd that came with the message in hand. Throws Errc::Protocol if none did.
  Fd take_fd();

  // Gives up the socket, and all that is unsent or unread.
  Fd detach();

 private:
  struct Outgoing {
    Bytes bytes;
    size_t sent = 0;
    std::shared_ptr<const Fd> fd;
  };
  enum class Read : uint8_t { Some, Nothing, Closed };

  Read read_more();
  void update_watch();
  // Returns the errno if nothing was sent, and otherwise 0.
  int send_next();

  Fd socket_;
  EventLoop::Watch watch_;
  EventLoop* loop_ = nullptr;  // Set while watched, as is the handler.
  EventLoop::Handler handler_;
  bool paused_ = false;
  FdAllowance allowance_;
  // Not zero while the next message is held back for its descriptor, and a timer tries it again.
  Clock::duration fd_retry_delay_{};
  EventLoop::Watch fd_retry_;
  std::optional<Deadline> refused_since_;
  std::deque<Outgoing> outbox_;
  size_t unsent_bytes_ = 0;
  Bytes input_;
  size_t consumed_ = 0;
  std::deque<Fd> fds_;
};

}  // namespace cudaipc
