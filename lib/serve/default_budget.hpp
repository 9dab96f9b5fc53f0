#pragma once

#include <cstdint>

#include "cuda/gpu.hpp"

namespace cudaipc {

// Half of the GPU's memory. If `gpu` is null, half of the machine's or of this process's cgroup's,
// whichever is less.
uint64_t default_memory_budget(const Gpu* gpu);

}  // namespace cudaipc
