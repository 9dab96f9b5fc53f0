#include "base/shared_memory.hpp"
#include "memory/backends.hpp"

namespace cudaipc::backends {
namespace {

// Host memory, which is shared as a memfd. Region says who owns it.
class HostRegion final : public Region {
 public:
  HostRegion(RegionHandle handle, Mapping mapping)
      : Region(nullptr, std::move(handle)), mapping_(std::move(mapping)) {
    base_ = mapping_.data();
  }

 private:
  Mapping mapping_;
};

std::shared_ptr<Region> share(RegionHandle handle, Mapping mapping) {
  return Region::share(std::make_unique<HostRegion>(std::move(handle), std::move(mapping)));
}

}  // namespace

std::shared_ptr<Region> allocate_host(RegionKey key, uint64_t size) {
  RegionHandle handle = describe(Transport::Host, key, size);
  handle.fd = make_sealed_memfd("cudaipc-frames", size);
  Mapping mapping(handle.fd, size, Mapping::Access::ReadWrite);
  return share(std::move(handle), std::move(mapping));
}

std::shared_ptr<Region> allocate_private_host(uint64_t size) {
  return share(describe(Transport::Host, {}, size), Mapping(size));
}

std::shared_ptr<Region> import_host(const RegionHandle& handle) {
  return share(describe(Transport::Host, handle.key, handle.size),
               Mapping(handle.fd, handle.size, Mapping::Access::Read));
}

}  // namespace cudaipc::backends
