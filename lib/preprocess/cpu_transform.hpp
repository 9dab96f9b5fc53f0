#pragma once

#include <cstdint>
#include <span>

#include "preprocess/jobs.hpp"

namespace cudaipc {

// Makes the rows on at most `threads` threads, the caller's among them. 0 means one for each CPU
// that the process may use.
void transform_on_cpu(const OutputJob& output, std::span<const RowJob> rows, uint32_t threads);

}  // namespace cudaipc
