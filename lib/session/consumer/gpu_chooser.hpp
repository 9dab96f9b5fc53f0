#pragma once

#include <functional>
#include <memory>

#include "cuda/gpu.hpp"

namespace cudaipc {

// Gives a consumer the context to map frames in. `producer_device` is this process's ordinal for
// the producer's GPU, or -1 for a stock producer, which does not tell.
using GpuChooser = std::function<std::shared_ptr<Gpu>(int producer_device)>;

}  // namespace cudaipc
