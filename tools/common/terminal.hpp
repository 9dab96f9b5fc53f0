#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "base/time.hpp"

// What the command-line programs share in how they talk to a person.
namespace cudaipc::tools {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitInterrupted = 130;

// Runs a program's body, and turns an exception into one line on standard error.
int report_errors(const char* program, const std::function<int()>& body) noexcept;

// 'text', safe for a terminal.
std::string in_quotes(std::string_view text);

// One line on standard error. Any thread may call it.
void warn(const std::string& text);

// Turns SIGINT and SIGTERM into something to wait for. Make it before any thread starts. Children
// inherit the blocked signals, so that Ctrl-C reaches only their parent. A command owns one,
// and any thread may call it.
class StopSignals {
 public:
  StopSignals();

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] bool arrive_within(std::chrono::milliseconds time) const;
  [[nodiscard]] bool arrived() const { return arrive_within({}); }

 private:
  Fd fd_;
};

// A line on standard error that rewrites itself. It stays silent unless that is a terminal. The
// loop that reports its progress owns it, and calls it on the main thread.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  // A negative `fraction` means that the total is unknown, and draws no bar.
  void show(double fraction, const std::string& text);
  void clear();

 private:
  bool shown_ = false;
  Deadline next_update_;
};

}  // namespace cudaipc::tools
