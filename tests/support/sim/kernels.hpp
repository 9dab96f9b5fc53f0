// The library's kernels, run on the CPU from their own source.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "context.hpp"

namespace cudaipc::sim {

struct LaunchShape {
  unsigned grid_x;
  unsigned grid_y;
  unsigned threads;
};

bool has_kernel(std::string_view name);

// Copies the kernel's one parameter, and gives the work for its stream. Needs the driver's lock.
std::function<void()> prepare_kernel(std::string_view name, LaunchShape shape,
                                     const void* parameter, std::shared_ptr<Context> context);

}  // namespace cudaipc::sim
