#include "base/fd.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <mutex>
#include <vector>

namespace cudaipc {
namespace {

struct OpenFds {
  std::mutex mutex;
  std::vector<bool> is_open;
};

OpenFds& open_fds();

void close_all_in_child() {
  auto& fds = open_fds();
  for (size_t number = 0; number < fds.is_open.size(); ++number) {
    if (fds.is_open[number]) ::close(static_cast<int>(number));
  }
  fds.is_open.clear();
  fds.mutex.unlock();
}

OpenFds& open_fds() {
  // Never destroyed: helper threads close descriptors while the process exits.
  static OpenFds* const fds = [] {
    pthread_atfork([] { open_fds().mutex.lock(); }, [] { open_fds().mutex.unlock(); },
                   close_all_in_child);
    return new OpenFds;
  }();
  return *fds;
}

void mark(int number, bool is_open) {
  auto& fds = open_fds();
  const auto index = static_cast<size_t>(number);
  const std::lock_guard lock(fds.mutex);
  if (index >= fds.is_open.size()) fds.is_open.resize(index + 1);
  fds.is_open[index] = is_open;
}

}  // namespace

Fd::Fd(int number) : number_(number) {
  if (number >= 0) mark(number, true);
}

Fd& Fd::operator=(Fd&& other) noexcept {
  if (this != &other) {
    close();
    number_ = std::exchange(other.number_, -1);
    stamp_ = other.stamp_;
  }
  return *this;
}

void Fd::close() noexcept {
  const int number = std::exchange(number_, -1);
  if (number < 0 || stamp_.inherited()) return;
  const int callers_errno = errno;
  mark(number, false);
  ::close(number);
  errno = callers_errno;
}

uint64_t fd_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<uint64_t>(limit.rlim_cur, INT_MAX);
}

bool has_free_fds(uint64_t count) {
  // The kernel gives out the lowest numbers first, so the search starts at the highest.
  std::array<pollfd, 64> numbers{};
  uint64_t found = 0;
  for (uint64_t end = fd_limit(); end > 0 && found < count;) {
    const uint64_t size = std::min<uint64_t>(end, numbers.size());
    for (uint64_t at = 0; at < size; ++at) numbers.at(at) = {static_cast<int>(--end), 0, 0};
    if (poll(numbers.data(), size, 0) < 0) return true;
    for (uint64_t at = 0; at < size; ++at) found += numbers.at(at).revents == POLLNVAL ? 1 : 0;
  }
  return found >= count;
}

uint64_t fd_headroom() {
  // Regions double in size once descriptors are scarce, so a few go a long way.
  return std::clamp<uint64_t>(fd_limit() / 4, 1, 16);
}

void wait_until_readable(int fd, Deadline deadline) {
  constexpr int64_t kSecond = 1'000'000'000;
  timespec timeout{};
  if (deadline != kForever) {
    const int64_t left = std::chrono::nanoseconds(deadline - Clock::now()).count();
    if (left > 0) timeout = {.tv_sec = left / kSecond, .tv_nsec = left % kSecond};
  }
  pollfd wanted{.fd = fd, .events = POLLIN, .revents = 0};
  ppoll(&wanted, 1, deadline == kForever ? nullptr : &timeout, nullptr);
}

}  // namespace cudaipc
