#pragma once

#include <cstdint>

namespace cudaipc::command {

// The bytes that this process may use: the machine's memory, or less where a cgroup limits it.
uint64_t usable_host_memory();

}  // namespace cudaipc::command
