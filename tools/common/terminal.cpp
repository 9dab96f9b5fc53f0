#include "common/terminal.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <utility>

#include "base/error.hpp"

namespace cudaipc::tools {

int report_errors(const char* program, const std::function<int()>& body) noexcept {
  try {
    const int status = body();
    if (std::fflush(stdout) != 0) throw system_error("write the output", errno);
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", program, printable(error.what()).c_str());
    return kExitFailure;
  }
}

std::string in_quotes(std::string_view text) {
  return std::string("'").append(printable(text)).append("'");
}

void warn(const std::string& text) {
  std::fprintf(stderr, "warning: %s\n", printable(text).c_str());
}

StopSignals::StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  fd_ = Fd(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!fd_) throw system_error("watch for signals", errno);
}

bool StopSignals::arrive_within(std::chrono::milliseconds time) const {
  pollfd readable{.fd = fd(), .events = POLLIN, .revents = 0};
  return poll(&readable, 1, static_cast<int>(time.count())) > 0;
}

void ProgressLine::show(double fraction, const std::string& text) {
  constexpr size_t kWidth = 30;
  constexpr int64_t kIntervalMs = 100;
  if (Clock::now() < next_update_ || isatty(STDERR_FILENO) == 0) return;
  next_update_ = deadline_after_ms(kIntervalMs);
  shown_ = true;
  std::fputs("\r\033[K", stderr);
  if (fraction >= 0) {
    fraction = std::min(fraction, 1.0);
    std::string bar(static_cast<size_t>(fraction * kWidth), '#');
    bar.resize(kWidth, '-');
    std::fprintf(stderr, "[%s] %3.0f%%  ", bar.c_str(), fraction * 100);
  }
  std::fputs(text.c_str(), stderr);
}

void ProgressLine::clear() {
  if (std::exchange(shown_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace cudaipc::tools
