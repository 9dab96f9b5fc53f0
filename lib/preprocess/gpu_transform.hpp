#pragma once

#include <span>

#include "cuda/gpu.hpp"
#include "preprocess/jobs.hpp"

namespace cudaipc {

// Divides the rows into tiles, and queues their upload to output.rows and the one kernel that makes
// them. Only a kernel's first use waits, while the driver loads it.
void queue_transform(OutputJob output, std::span<RowJob> rows, Gpu& gpu, CUstream stream);

}  // namespace cudaipc
