#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "base/time.hpp"

namespace cudaipc::tools {

// Another run of this same program, whose standard output we read. The destructor kills it.
// The function that starts it owns it, and one thread calls it.
class Child {
 public:
  explicit Child(std::vector<std::string> arguments);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // The next whole line. Nothing at the deadline, or once the output has ended.
  std::optional<std::string> read_line(Deadline deadline);
  // Readable when read_line() may have more; -1 once the output has ended.
  [[nodiscard]] int fd() const { return output_.get(); }
  [[nodiscard]] bool output_ended() const { return !output_; }

  // Waits for the exit. Returns what went wrong, such as "was killed by signal 11", or "".
  std::string wait();

 private:
  pid_t pid_ = 0;
  Fd output_;
  std::string unread_;
};

// For the child's main(): never outlive the parent.
void end_with_parent();

// An abstract socket address that nobody else has, and that leaves no file behind.
std::string private_address();

}  // namespace cudaipc::tools
