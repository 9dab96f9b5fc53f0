#pragma once

#include <span>

#include "preprocess/jobs.hpp"

namespace cudaipc {

enum class Kernel { Sample, Filter, Shrink, Across };

// How a batch is divided among a kernel's blocks.
struct Tiling {
  Kernel kernel;
  int32_t tile_height;
  int32_t tiles;  // In the picture that has the most.
};

// Chooses the fastest kernel that takes every row, and sets each row's tile_width for it.
Tiling choose_tiling(const FilterJob& filter, std::span<RowJob> rows, int32_t multiprocessors);

}  // namespace cudaipc
