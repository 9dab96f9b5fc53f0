#pragma once

#include <memory>
#include <vector>

#include "base/event_loop.hpp"
#include "memory/region.hpp"

namespace cudaipc {

// Keeps legacy regions until the process `pid` has ended. It closed its connection with frames
// on loan, as a stock source does, and freeing them would change pixels that it may still read.
void retain_regions_until_exit(int pid, std::vector<std::shared_ptr<Region>> regions,
                               const std::shared_ptr<EventLoop>& loop) noexcept;

}  // namespace cudaipc
