#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/export.hpp"

namespace cudaipc {

enum class Errc : uint8_t {
  InvalidArgument,
  Address,       // The address cannot be used: too long, no folder, not a socket.
  AddressInUse,  // A live producer has the address.
  Permission,
  NoProducer,    // Nobody listened within the connection timeout.
  Refused,       // The producer would not take this consumer.
  ProducerLost,  // The producer crashed, was killed or failed.
  Evicted,
  Protocol,     // The peer broke the protocol or a limit.
  Unavailable,  // No driver, no such GPU, or a mode that cannot work here.
  Driver,       // A CUDA call failed.
  OutOfMemory,  // The GPU, the host or the memory budget is full.
  NoSuchFrame,
  Closed,
  Forked,  // The object belongs to the parent process.
  System,
  OutOfFds,
  StreamChanged,  // A store has come back with another video, or a file has changed.
  FrameFailed,    // One frame could not be made. The others still can.
  NoSuchFile,
  BadFile,  // It is empty, holds no video, or is past a limit.
};

// The one exception type of the library. Its text names the cause and the remedy. It is a value,
// which may be kept and thrown again on any thread.
class CUDAIPC_EXPORT Error : public std::runtime_error {
 public:
  Error(Errc code, const std::string& text) : std::runtime_error(text), code_(code) {}
  [[nodiscard]] Errc code() const noexcept { return code_; }

 private:
  Errc code_;
};

// The exception that is being handled, as an Error.
CUDAIPC_EXPORT Error current_error();

// The error for a failed system call. `action` completes "Could not ...".
CUDAIPC_EXPORT Error system_error(std::string_view action, int error_number);

// Throws Errc::Protocol. `problem` completes "The peer broke the protocol: ...".
[[noreturn]] CUDAIPC_EXPORT void throw_malformed(const std::string& problem);

// Text from a user or a peer, cut to a sane length, as valid UTF-8 without control characters.
CUDAIPC_EXPORT std::string printable(std::string_view text);

// "1.5 GiB"
CUDAIPC_EXPORT std::string byte_count_text(uint64_t bytes);

}  // namespace cudaipc
