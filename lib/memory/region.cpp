#include "memory/region.hpp"

#include <cerrno>

#include "base/error.hpp"
#include "base/event_loop.hpp"
#include "base/log.hpp"
#include "base/work_queue.hpp"
#include "memory/backends.hpp"

namespace cudaipc {
namespace {

template <typename Make>
std::shared_ptr<Region> make_region(const char* verb, const Make& make) {
  if (EventLoop::is_current_thread()) {
    throw Error(Errc::System, "Memory was asked for on the I/O thread. Please report this fault.");
  }
  // A failed attempt gives back the descriptors that it got, and other threads close theirs, so a
  // shortage is looked for both before and after it, and with a margin.
  constexpr uint64_t kFdsForRegion = 4;
  const bool had_fds = has_free_fds(kFdsForRegion);
  try {
    auto region = make();
    CUDAIPC_LOG(Memory, Debug,
                std::string(verb) + " " + byte_count_text(region->size()) +
                    (region->gpu() ? " on the GPU." : " on the host."));
    return region;
  } catch (const Error& error) {
    // The driver reports a lack of descriptors as one of several errors of its own.
    if (error.code() == Errc::Protocol || (had_fds && has_free_fds(kFdsForRegion))) throw;
    CUDAIPC_LOG(Memory, Debug, std::string("Taken for a lack of descriptors: ") + error.what());
    throw system_error("share memory", EMFILE);
  }
}

}  // namespace

void Region::cache_wrapper(uint64_t offset, std::shared_ptr<void> wrapper) {
  const std::lock_guard lock(mutex_);
  cached_wrappers_[offset].push_back(std::move(wrapper));
}

std::shared_ptr<void> Region::take_cached_wrapper(uint64_t offset) {
  const std::lock_guard lock(mutex_);
  const auto found = cached_wrappers_.find(offset);
  if (found == cached_wrappers_.end() || found->second.empty()) return nullptr;
  auto wrapper = std::move(found->second.back());
  found->second.pop_back();
  return wrapper;
}

std::shared_ptr<Region> Region::share(std::unique_ptr<Region> region) {
  return {region.release(), [stamp = ProcessStamp()](Region* unused) {
            if (stamp.inherited()) return;
            run_cleanup([unused] {
              unused->cached_wrappers_.clear();
              delete unused;
            });
          }};
}

Region& empty_region() {
  struct Empty final : Region {
    Empty() : Region(nullptr, {}) {}
  };
  return per_process<Empty>();
}

std::shared_ptr<Region> allocate_shared(Transport transport, const std::shared_ptr<Gpu>& gpu,
                                        RegionKey key, uint64_t size) {
  return make_region("Allocated, to share,", [&] {
    if (transport == Transport::Host) return backends::allocate_host(key, size);
    if (transport == Transport::Mmap) return backends::allocate_vmm(gpu, key, size);
    return backends::allocate_legacy(gpu, key, size);
  });
}

std::shared_ptr<Region> allocate_private(const std::shared_ptr<Gpu>& gpu, uint64_t size) {
  return make_region("Allocated", [&] {
    return gpu ? backends::allocate_private_device(gpu, size)
               : backends::allocate_private_host(size);
  });
}

std::shared_ptr<Region> import_region(const RegionHandle& handle, const std::shared_ptr<Gpu>& gpu) {
  return make_region("Imported", [&] {
    if (handle.transport == Transport::Host) return backends::import_host(handle);
    if (handle.transport == Transport::Mmap) return backends::import_vmm(handle, gpu);
    return backends::import_legacy(handle, gpu);
  });
}

std::optional<std::string> why_unusable(Transport transport, const std::shared_ptr<Gpu>& gpu) {
  try {
    allocate_shared(transport, gpu, {}, kRegionStep);
    return std::nullopt;
  } catch (const Error& error) {
    // A lack of memory or fds says nothing about the transport, and another would not cure it.
    if (error.code() != Errc::Driver) throw;
    return error.what();
  }
}

}  // namespace cudaipc
