#include <cstdint>

#include "targets.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  cudaipc::fuzz::FUZZ_TARGET(std::as_bytes(std::span(data, size)));
  return 0;
}
