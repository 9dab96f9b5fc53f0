#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/export.hpp"
#include "base/fd.hpp"
#include "cuda/gpu.hpp"
#include "wire/stream.hpp"

namespace cudaipc {

// GPU allocations come in these steps, and host regions follow suit.
inline constexpr uint64_t kRegionStep = uint64_t{2} << 20;

// The steps in which a producer's regions come. Host memory has those of its pages.
constexpr uint64_t shared_region_step(bool on_gpu) {
  return on_gpu ? kRegionStep : 4096;
}

// Names a region among all streams on the machine. Neither part is ever reused.
struct RegionKey {
  uint64_t stream = 0;
  uint64_t region = 0;

  auto operator<=>(const RegionKey&) const = default;
};

// What another process needs in order to map a region.
struct RegionHandle {
  Transport transport = Transport::Host;
  RegionKey key;
  uint64_t size = 0;
  Fd fd;                  // Mmap and Host.
  LegacyHandle legacy{};  // Legacy.
};

// One mapped allocation. Pools and frames own it together, and any thread may use it. Whoever drops
// the last reference, it is freed on the clean-up thread.
class CUDAIPC_EXPORT Region {
 public:
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  virtual ~Region() = default;

  // A device address if gpu() is set, else a host address.
  [[nodiscard]] std::byte* base() const { return base_; }
  [[nodiscard]] uint64_t size() const { return handle_.size; }
  [[nodiscard]] const std::shared_ptr<Gpu>& gpu() const { return gpu_; }
  // Complete only for a region from allocate_shared().
  [[nodiscard]] const RegionHandle& handle() const { return handle_; }
  // True if the mapping belongs to another context, so that gpu() can only copy from it.
  [[nodiscard]] bool copy_only() const { return copy_only_; }

  // An adapter keeps here what it built around a frame's memory, to use it for the next frame at
  // that offset. It is destroyed before the memory is.
  void cache_wrapper(uint64_t offset, std::shared_ptr<void> wrapper);
  std::shared_ptr<void> take_cached_wrapper(uint64_t offset);

  // Gives the region its deleter.
  static std::shared_ptr<Region> share(std::unique_ptr<Region> region);

 protected:
  Region(std::shared_ptr<Gpu> gpu, RegionHandle handle)
      : gpu_(std::move(gpu)), handle_(std::move(handle)) {}

  std::shared_ptr<Gpu> gpu_;
  RegionHandle handle_;
  std::byte* base_ = nullptr;
  bool copy_only_ = false;

 private:
  std::mutex mutex_;
  // A frame that is published twice can have two at once.
  std::unordered_map<uint64_t, std::vector<std::shared_ptr<void>>> cached_wrappers_;
};

// Stands for the memory of an empty frame. It is on the host, and has no bytes.
CUDAIPC_EXPORT Region& empty_region();

// The driver can take milliseconds for each of the next three, so they throw on the I/O thread.

// Memory that other processes can map. `gpu` is null for Transport::Host.
std::shared_ptr<Region> allocate_shared(Transport transport, const std::shared_ptr<Gpu>& gpu,
                                        RegionKey key, uint64_t size);

// Memory for this process alone: on `gpu`, or on the host if that is null.
CUDAIPC_EXPORT std::shared_ptr<Region> allocate_private(const std::shared_ptr<Gpu>& gpu,
                                                        uint64_t size);

// Maps another process's region, read-only where the transport allows.
std::shared_ptr<Region> import_region(const RegionHandle& handle, const std::shared_ptr<Gpu>& gpu);

// Tries the transport for real. Returns why it cannot export from `gpu`, or nothing if it can.
std::optional<std::string> why_unusable(Transport transport, const std::shared_ptr<Gpu>& gpu);

}  // namespace cudaipc
