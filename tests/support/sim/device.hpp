// Devices. A "device" is an ordinal in this process; a "GPU" is the same in every process.
#pragma once

#include <cuda.h>

namespace cudaipc::sim {

// Both refuse what this process cannot see.
int gpu_of(CUdevice device);
CUdevice device_of(int gpu);

bool can_reach(CUdevice from, CUdevice to);

}  // namespace cudaipc::sim
