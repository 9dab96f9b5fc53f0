#pragma once

#include <cstdint>
#include <string>

#include "wire/stream.hpp"

// Tests a transport by sharing a known picture between two new processes, so that a driver that
// crashes or hangs affects only those.
namespace cudaipc::command {

// Whether one transport works. It is a plain value.
struct ProbeResult {
  enum class Verdict : uint8_t { Works, Unavailable, Failed };

  Transport transport = Transport::Host;
  Verdict verdict = Verdict::Failed;
  std::string reason;  // Empty if it works.
};

ProbeResult probe(Transport transport);

// The two processes, and the first arguments that make this program one of them.
inline constexpr const char* kProbeProducer = "--as-probe-producer";
inline constexpr const char* kProbeConsumer = "--as-probe-consumer";
int probe_producer(const std::string& address, const std::string& transport_name);
int probe_consumer(const std::string& address);

}  // namespace cudaipc::command
