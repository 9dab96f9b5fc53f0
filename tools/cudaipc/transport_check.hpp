#pragma once

#include <cstdint>
#include <string>

#include "wire/stream.hpp"

// Tests a transport by sharing a known picture between two new processes, so that a driver that
// crashes or hangs affects only those.
namespace cudaipc::command {

// Whether one transport works. It is a plain value.
struct TransportCheck {
  enum class Verdict : uint8_t { Works, Unavailable, Failed };

  Transport transport = Transport::Host;
  Verdict verdict = Verdict::Failed;
  std::string reason;  // Empty if it works.
};

TransportCheck check_transport(Transport transport);

// The two processes, and the first arguments that make this program one of them.
inline constexpr const char* kCheckProducer = "--as-check-producer";
inline constexpr const char* kCheckConsumer = "--as-check-consumer";
int produce_check_picture(const std::string& address, const std::string& transport_name);
int consume_check_picture(const std::string& address);

}  // namespace cudaipc::command
