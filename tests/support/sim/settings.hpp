// The environment switches that README.md lists, read once.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace cudaipc::sim {

struct InjectedFailure {
  std::string function;
  std::uint64_t first_failing_call = 1;
  CUresult code = CUDA_ERROR_UNKNOWN;
  std::uint64_t failures_left = UINT64_MAX;
  std::uint64_t calls = 0;
};

struct Settings {
  Settings();

  std::vector<int> visible_gpus;  // The physical GPU behind each device ordinal.
  std::size_t memory;
  bool peer_access;
  bool vmm;
  bool legacy;
  bool map_zeros;
  bool mig;
  bool taken;
  bool trace;
  std::vector<InjectedFailure> failures;
};

Settings& settings();

}  // namespace cudaipc::sim
