#include "common/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <random>
#include <utility>

#include "base/error.hpp"

namespace cudaipc::tools {
namespace {

int milliseconds_until(Deadline deadline) {
  if (deadline == kForever) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::max<int64_t>(left.count(), 0));
}

}  // namespace

Child::Child(std::vector<std::string> arguments) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_error("make a pipe", errno);
  output_ = Fd(ends[0]);
  const Fd writing_end(ends[1]);

  std::string program = std::filesystem::read_symlink("/proc/self/exe");
  std::vector<char*> argv{program.data()};
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writing_end.get(), STDOUT_FILENO);
  const int error = posix_spawn(&pid_, program.c_str(), &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw system_error("start a process", error);
}

Child::~Child() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::optional<std::string> Child::read_line(Deadline deadline) {
  size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos) {
    pollfd readable{.fd = output_.get(), .events = POLLIN, .revents = 0};
    if (!output_ || poll(&readable, 1, milliseconds_until(deadline)) <= 0) return std::nullopt;
    std::array<char, 4096> bytes{};
    const ssize_t count = read(output_.get(), bytes.data(), bytes.size());
    if (count > 0) {
      unread_.append(bytes.data(), count);
    } else {
      output_.close();
    }
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

std::string Child::wait() {
  int status = 0;
  if (pid_ != 0) waitpid(std::exchange(pid_, 0), &status, 0);
  if (WIFSIGNALED(status)) return "was killed by signal " + std::to_string(WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) return "exited with status " + std::to_string(WEXITSTATUS(status));
  return "";
}

void end_with_parent() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

std::string private_address() {
  return "@cudaipc-" + std::to_string(getpid()) + "-" + std::to_string(std::random_device()());
}

}  // namespace cudaipc::tools
