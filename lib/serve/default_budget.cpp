#include "serve/default_budget.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

#include "cuda/driver.hpp"

namespace cudaipc {
namespace {

namespace fs = std::filesystem;

// An ancestor's limit binds a group too. In a container the mount may start below the root, so that
// the group's own folder is missing and its limit lies at the top.
uint64_t least_limit(const fs::path& mount, fs::path group, const char* file) {
  uint64_t least = UINT64_MAX;
  for (group = group.lexically_normal();; group = group.parent_path()) {
    // No limit is written as "max", which is not a number.
    if (uint64_t limit = 0; std::ifstream(mount / group.relative_path() / file) >> limit) {
      least = std::min(least, limit);
    }
    if (!group.has_relative_path()) return least;
  }
}

uint64_t usable_host_memory() {
  uint64_t bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  std::ifstream lines("/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(lines, number, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, group)) {
    if (controllers.empty()) {  // Version 2.
      bytes = std::min(bytes, least_limit("/sys/fs/cgroup", group, "memory.max"));
    } else if (("," + controllers + ",").find(",memory,") != std::string::npos) {
      bytes = std::min(bytes, least_limit("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
    }
  }
  return bytes;
}

}  // namespace

uint64_t default_memory_budget(const Gpu* gpu) {
  if (gpu == nullptr) return usable_host_memory() / 2;
  size_t bytes = 0;
  check_cuda(driver().cuDeviceTotalMem(&bytes, gpu->device()), "cuDeviceTotalMem");
  return bytes / 2;
}

}  // namespace cudaipc
