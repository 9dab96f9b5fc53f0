#pragma once

#include <sched.h>

#include <algorithm>

namespace cudaipc {

// How many CPUs the calling thread may run on.
inline unsigned usable_cpus() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  return std::max(CPU_COUNT(&allowed), 1);
}

}  // namespace cudaipc
