#include "transport/channel.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/time_limits.hpp"

namespace cudaipc {
namespace {

// Past this, a busy peer waits for its next turn on the event loop.
constexpr int kReadsPerTurn = 16;
constexpr size_t kReadBytes = 16384;

union ControlSpace {
  cmsghdr header;
  std::array<char, CMSG_SPACE(sizeof(int) * (limits::kUnclaimedFds + 1))> bytes;
};

ssize_t send_part(const Fd& socket, std::span<std::byte> bytes, const Fd* fd) {
  iovec part{bytes.data(), bytes.size()};
  msghdr header{};
  header.msg_iov = &part;
  header.msg_iovlen = 1;
  ControlSpace control{.bytes = {}};
  if (fd != nullptr) {
    header.msg_control = &control;
    header.msg_controllen = CMSG_SPACE(sizeof(int));
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    const int number = fd->get();
    std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  }
  return sendmsg(socket.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void collect_fds(msghdr& header, std::deque<Fd>& fds) {
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(part) + at, sizeof number);
      fds.emplace_back(number);
    }
  }
}

}  // namespace

void Channel::watch(EventLoop& loop, EventLoop::Handler handler) {
  unwatch();
  watch_ = loop.watch(socket_.get(), handler);
  loop_ = &loop;
  handler_ = std::move(handler);
  update_watch();
}

void Channel::unwatch() {
  watch_.cancel();
  fd_retry_.cancel();
  loop_ = nullptr;
  handler_ = nullptr;
}

void Channel::pause_reading(bool paused) {
  paused_ = paused;
  update_watch();
}

void Channel::update_watch() {
  // The socket has room all the while that a descriptor is held back, so it must not be watched for
  // it.
  const bool holds_back = fd_retry_delay_ != Clock::duration{};
  watch_.listen_for(!paused_, !outbox_.empty() && !holds_back);
  if (holds_back && loop_ != nullptr) {
    fd_retry_ =
        loop_->call_at(Clock::now() + fd_retry_delay_, [handler = handler_] { handler(false); });
  } else {
    fd_retry_.cancel();
  }
}

void Channel::send(Bytes bytes, std::shared_ptr<const Fd> fd) {
  if (!socket_) return;
  unsent_bytes_ += bytes.size();
  outbox_.push_back({std::move(bytes), 0, std::move(fd)});
  if (outbox_.size() == 1) flush();
}

int Channel::send_next() {
  Outgoing& next = outbox_.front();
  if (next.fd && !allowance_.may_send(socket_)) return ETOOMANYREFS;
  const ssize_t sent = send_part(socket_, std::span(next.bytes).subspan(next.sent), next.fd.get());
  if (sent < 0) {
    const int problem = errno;
    if (problem == ETOOMANYREFS && !refused_since_) refused_since_ = Clock::now();
    return problem;
  }
  if (next.fd) allowance_.count_sent();
  refused_since_.reset();
  fd_retry_delay_ = {};
  next.fd.reset();
  next.sent += static_cast<size_t>(sent);
  unsent_bytes_ -= static_cast<size_t>(sent);
  if (next.sent == next.bytes.size()) outbox_.pop_front();
  return 0;
}

void Channel::flush() {
  int problem = 0;
  while (!outbox_.empty() && problem == 0) problem = send_next();
  const bool holds_back =
      problem == ETOOMANYREFS &&
      (!refused_since_ || Clock::now() - *refused_since_ < time_limits::kFdRefusal);
  if (holds_back && fd_retry_delay_ == Clock::duration{}) {
    CUDAIPC_LOG(Socket, Debug, "Holding back a descriptor until earlier ones have been read.");
  }
  fd_retry_delay_ =
      holds_back ? std::clamp<Clock::duration>(2 * fd_retry_delay_, time_limits::kFirstFdRetry,
                                               time_limits::kLongestFdRetry)
                 : Clock::duration{};
  const bool failed = problem != 0 && problem != EAGAIN && problem != EINTR && !holds_back;
  if (failed) {
    outbox_.clear();
    unsent_bytes_ = 0;
  }
  update_watch();
  if (failed && problem != EPIPE && problem != ECONNRESET && problem != ENOTCONN) {
    throw system_error("write to the socket", problem);
  }
}

Channel::Read Channel::read_more() {
  input_.erase(input_.begin(), input_.begin() + static_cast<ptrdiff_t>(consumed_));
  consumed_ = 0;

  std::array<std::byte, kReadBytes> chunk;
  iovec part{chunk.data(), chunk.size()};
  ControlSpace control{.bytes = {}};
  msghdr header{};
  header.msg_iov = &part;
  header.msg_iovlen = 1;
  header.msg_control = &control;
  header.msg_controllen = sizeof control;
  const ssize_t size = recvmsg(socket_.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return Read::Nothing;
  if (size <= 0) return Read::Closed;

  collect_fds(header, fds_);
  if (fds_.size() > limits::kUnclaimedFds) {
    fds_.clear();
    throw_malformed("it sent file descriptors that no message asks for");
  }
  if ((header.msg_flags & MSG_CTRUNC) != 0) throw system_error("receive a file descriptor", EMFILE);
  input_.insert(input_.end(), chunk.begin(), chunk.begin() + size);
  return Read::Some;
}

bool Channel::receive(const std::function<bool(const wire::Message&)>& on_message) {
  for (int reads = 0;; ++reads) {
    while (const auto message = wire::first_message(std::span(input_).subspan(consumed_))) {
      consumed_ += message->wire_size;
      if (!on_message(*message)) return true;
    }
    if (reads == kReadsPerTurn) return true;
    if (const Read read = read_more(); read != Read::Some) return read == Read::Nothing;
  }
}

Fd Channel::take_fd() {
  if (fds_.empty()) throw_malformed("a message came without its file descriptor");
  Fd fd = std::move(fds_.front());
  fds_.pop_front();
  return fd;
}

Fd Channel::detach() {
  unwatch();
  outbox_.clear();
  unsent_bytes_ = 0;
  fds_.clear();
  allowance_.reset();
  return std::move(socket_);
}

}  // namespace cudaipc
