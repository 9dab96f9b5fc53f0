// What the programs of test_c_api.py share. Each is run as: PROGRAM CLAIM ADDRESS IPC_MODE
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cudaipc.hpp>
#include <map>

namespace claims {

using namespace std::chrono_literals;

inline constexpr uint32_t kSide = 16;
inline std::string address;
inline cudaipc_ipc_mode ipc_mode = CUDAIPC_IPC_MODE_HOST;

inline void expect(bool condition, const char* text, int line) {
  if (condition) return;
  std::fprintf(stderr, "line %d: %s (last error: %s)\n", line, text, cudaipc_last_error());
  std::_Exit(1);
}
#define EXPECT(condition) expect((condition), #condition, __LINE__)

template <typename Body>
bool fails(cudaipc_status status, const char* words, const Body& body) {
  try {
    body();
  } catch (const cudaipc::Error& error) {
    return error.status() == status && std::strstr(error.what(), words) != nullptr;
  }
  return false;
}

inline cudaipc_publisher_options rgb(uint32_t wait_for_clients, int64_t history = 0) {
  cudaipc_publisher_options options = CUDAIPC_PUBLISHER_OPTIONS_INIT;
  options.format = "RGB";
  options.width = options.height = kSide;
  options.ipc_mode = ipc_mode;
  options.wait_for_clients = wait_for_clients;
  options.max_stall_ms = -1;
  options.history = history;
  options.memory_budget = history < 0 ? 64 << 20 : 0;
  return options;
}

inline cudaipc::Subscriber lossless() {
  cudaipc_subscriber_options options = CUDAIPC_SUBSCRIBER_OPTIONS_INIT;
  options.delivery = CUDAIPC_DELIVERY_LOSSLESS;
  options.connection_timeout_ms = -1;
  return cudaipc::Subscriber(address, options);
}

// Strides of 0 spread one byte over the frame.
inline void publish(cudaipc::Publisher& publisher, uint8_t shade,
                    const cudaipc_publish_options& options = CUDAIPC_PUBLISH_OPTIONS_INIT) {
  publisher.publish_copy({{&shade, CUDAIPC_HOST, 0, 0, 0}}, CUDAIPC_NO_STREAM, options);
}

inline bool has_shade(cudaipc::Frame& frame, uint8_t shade) {
  const cudaipc::Frame copy = frame.download();
  const std::vector<uint8_t> wanted(size_t{kSide} * kSide * 3, shade);
  return std::memcmp(copy.info().planes[0].data, wanted.data(), wanted.size()) == 0;
}

#define CLAIM(name) {#name, name}

inline int run(int count, char** arguments, const std::map<std::string, void (*)()>& claims) try {
  EXPECT(count == 4);
  address = arguments[2];
  if (std::strcmp(arguments[3], "mmap") == 0) ipc_mode = CUDAIPC_IPC_MODE_MMAP;
  if (std::strcmp(arguments[3], "legacy") == 0) ipc_mode = CUDAIPC_IPC_MODE_LEGACY;
  claims.at(arguments[1])();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

}  // namespace claims
