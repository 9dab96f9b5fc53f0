#include "base/time.hpp"

#include <cinttypes>
#include <cstdio>
#include <memory>

namespace cudaipc {

int64_t monotonic_clock_offset() {
  // A kernel without time namespaces has no such file.
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen("/proc/self/timens_offsets", "re"),
                                                   std::fclose);
  int64_t seconds = 0;
  int64_t nanoseconds = 0;
  if (!file ||
      // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel writes these.
      std::fscanf(file.get(), "monotonic %" SCNd64 " %" SCNd64, &seconds, &nanoseconds) != 2) {
    return 0;
  }
  return (seconds * 1'000'000'000) + nanoseconds;
}

}  // namespace cudaipc
