#pragma once

#include <memory>

#include "memory/region.hpp"

// The kinds of memory behind region.hpp.
namespace cudaipc::backends {

std::shared_ptr<Region> allocate_host(RegionKey key, uint64_t size);
std::shared_ptr<Region> allocate_private_host(uint64_t size);
std::shared_ptr<Region> import_host(const RegionHandle& handle);

std::shared_ptr<Region> allocate_vmm(const std::shared_ptr<Gpu>& gpu, RegionKey key, uint64_t size);
std::shared_ptr<Region> import_vmm(const RegionHandle& handle, const std::shared_ptr<Gpu>& gpu);

std::shared_ptr<Region> allocate_legacy(const std::shared_ptr<Gpu>& gpu, RegionKey key,
                                        uint64_t size);
std::shared_ptr<Region> allocate_private_device(const std::shared_ptr<Gpu>& gpu, uint64_t size);
std::shared_ptr<Region> import_legacy(const RegionHandle& handle, const std::shared_ptr<Gpu>& gpu);

// A handle with nothing to export.
inline RegionHandle describe(Transport transport, RegionKey key, uint64_t size) {
  return {transport, key, size, Fd(), {}};
}

}  // namespace cudaipc::backends
