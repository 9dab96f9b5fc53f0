#include "cudaipc/standard_streams.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/error.hpp"

namespace cudaipc::command {

void wait_for_input(int fd, const tools::StopSignals& signals) {
  std::array<pollfd, 2> fds{{{fd, POLLIN, 0}, {signals.fd(), POLLIN, 0}}};
  poll(fds.data(), fds.size(), -1);
  if (fds[1].revents != 0) throw Interrupted{};
}

size_t read_input(std::span<std::byte> bytes, const tools::StopSignals& signals) {
  size_t filled = 0;
  while (filled < bytes.size()) {
    wait_for_input(STDIN_FILENO, signals);
    const ssize_t count = read(STDIN_FILENO, &bytes[filled], bytes.size() - filled);
    if (count == 0) break;
    if (count > 0) {
      filled += count;
    } else if (errno != EAGAIN && errno != EINTR) {
      throw system_error("read the input", errno);
    }
  }
  return filled;
}

Output::Output(const tools::StopSignals& signals)
    : signals_(signals), flags_(fcntl(STDOUT_FILENO, F_GETFL)) {
  if (flags_ < 0) throw system_error("write the output", errno);
  std::signal(SIGPIPE, SIG_IGN);
  fcntl(STDOUT_FILENO, F_SETFL, flags_ | O_NONBLOCK);
}

Output::~Output() {
  fcntl(STDOUT_FILENO, F_SETFL, flags_);
}

bool Output::write(std::span<const std::byte> bytes) const {
  constexpr int kGraceMs = 1000;
  Deadline give_up_at = kForever;
  while (!bytes.empty()) {
    const ssize_t count = ::write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes = bytes.subspan(count);
      continue;
    }
    if (errno == EPIPE) return false;
    if (errno != EAGAIN && errno != EINTR) throw system_error("write the output", errno);
    if (Clock::now() >= give_up_at) throw Interrupted{};
    const bool is_stopping = give_up_at != kForever;
    std::array<pollfd, 2> fds{{{STDOUT_FILENO, POLLOUT, 0}, {signals_.fd(), POLLIN, 0}}};
    poll(fds.data(), is_stopping ? 1 : 2, is_stopping ? kGraceMs : -1);
    if (fds[1].revents != 0) give_up_at = deadline_after_ms(kGraceMs);
  }
  return true;
}

}  // namespace cudaipc::command
