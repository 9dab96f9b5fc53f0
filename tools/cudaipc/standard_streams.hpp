#pragma once

#include <cstddef>
#include <span>

#include "common/terminal.hpp"

// Video through standard input and output, in such a way that a signal ends any wait.
namespace cudaipc::command {

// Thrown when SIGINT or SIGTERM has come.
struct Interrupted {};

// Returns when `fd` is readable.
void wait_for_input(int fd, const tools::StopSignals& signals);

// Fills `bytes` from standard input, and returns their number, which is lower only at its end.
size_t read_input(std::span<std::byte> bytes, const tools::StopSignals& signals);

// Standard output, which does not block while this object lives. A command owns it, and calls it on
// the main thread.
class Output {
 public:
  explicit Output(const tools::StopSignals& signals);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  // False if the reader has gone. After a signal it goes on for a moment, so that a reader which
  // keeps up gets whole frames.
  [[nodiscard]] bool write(std::span<const std::byte> bytes) const;

 private:
  const tools::StopSignals& signals_;
  int flags_;
};

}  // namespace cudaipc::command
