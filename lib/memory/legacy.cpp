#include <cstring>
#include <map>

#include "base/byte_codec.hpp"
#include "base/error.hpp"
#include "cuda/driver.hpp"
#include "memory/backends.hpp"
#include "memory/picture.hpp"

namespace cudaipc::backends {
namespace {

static_assert(sizeof(CUipcMemHandle) == sizeof(LegacyHandle));

// An address from cuMemAlloc or cuIpcOpenMemHandle, and the context that it belongs to. The regions
// that use the address own it together, and the clean-up thread frees it.
class DeviceMemory {
 public:
  using Free = CUresult (*)(CUdeviceptr);

  DeviceMemory(std::shared_ptr<Gpu> gpu, CUdeviceptr address, uint64_t size, Free free)
      : gpu_(std::move(gpu)), address_(address), size_(size), free_(free) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory() {
    if (const Gpu::Scope scope(*gpu_, std::nothrow); scope) free_(address_);
  }

  [[nodiscard]] CUcontext context() const { return gpu_->context(); }
  [[nodiscard]] CUdeviceptr address() const { return address_; }
  [[nodiscard]] uint64_t size() const { return size_; }

 private:
  std::shared_ptr<Gpu> gpu_;
  CUdeviceptr address_;
  uint64_t size_;
  Free free_;
};

// The driver will not open a handle in the process that made it, or in a second context. So
// whoever in this process comes to a region later uses the address of the first.
struct KnownRegions {
  std::mutex mutex;
  std::map<RegionKey, std::weak_ptr<DeviceMemory>> memories;

  void add(RegionKey key, const std::shared_ptr<DeviceMemory>& memory) {
    std::erase_if(memories, [](const auto& entry) { return entry.second.expired(); });
    // A stock producer's regions have no lasting name.
    if (key.stream != 0) memories[key] = memory;
  }
};

// GPU memory that is shared by a CUDA IPC handle, or is private. Region says who owns it.
class LegacyRegion final : public Region {
 public:
  LegacyRegion(const std::shared_ptr<Gpu>& gpu, RegionHandle handle,
               std::shared_ptr<DeviceMemory> memory)
      : Region(gpu, std::move(handle)), memory_(std::move(memory)) {
    base_ = device_address(memory_->address());
    copy_only_ = memory_->context() != gpu->context();
  }

 private:
  std::shared_ptr<DeviceMemory> memory_;
};

std::shared_ptr<Region> share(const std::shared_ptr<Gpu>& gpu, RegionHandle handle,
                              std::shared_ptr<DeviceMemory> memory) {
  return Region::share(std::make_unique<LegacyRegion>(gpu, std::move(handle), std::move(memory)));
}

std::shared_ptr<DeviceMemory> allocate(const std::shared_ptr<Gpu>& gpu, uint64_t size) {
  const Gpu::Scope scope(*gpu);
  CUdeviceptr address = 0;
  check_cuda(driver().cuMemAlloc(&address, size), "cuMemAlloc");
  return std::make_shared<DeviceMemory>(gpu, address, size, driver().cuMemFree);
}

// How many bytes follow `address` in its allocation, or `claimed` if the driver will not say.
uint64_t bytes_behind(CUdeviceptr address, uint64_t claimed) {
  CUdeviceptr base = 0;
  size_t size = 0;
  if (driver().cuMemGetAddressRange(&base, &size, address) != CUDA_SUCCESS) return claimed;
  return base + size - address;
}

std::shared_ptr<DeviceMemory> open(const RegionHandle& handle, const std::shared_ptr<Gpu>& gpu) {
  const Gpu::Scope scope(*gpu);
  CUipcMemHandle raw{};
  std::memcpy(&raw, handle.legacy.data(), sizeof raw);
  CUdeviceptr address = 0;
  const CUresult result =
      driver().cuIpcOpenMemHandle(&address, raw, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  if (result != CUDA_SUCCESS) {
    throw Error(Errc::Unavailable,
                "Could not open the producer's GPU memory in legacy mode (cuIpcOpenMemHandle "
                "failed with " +
                    result_name(result) +
                    "). Legacy handles need a running producer in the same PID and IPC namespaces, "
                    "so they do not cross between containers. Set ipc-mode=mmap on the sink.");
  }
  return std::make_shared<DeviceMemory>(gpu, address, bytes_behind(address, handle.size),
                                        driver().cuIpcCloseMemHandle);
}

}  // namespace

std::shared_ptr<Region> allocate_legacy(const std::shared_ptr<Gpu>& gpu, RegionKey key,
                                        uint64_t size) {
  auto memory = allocate(gpu, size);
  const Gpu::Scope scope(*gpu);
  CUipcMemHandle raw{};
  check_cuda(driver().cuIpcGetMemHandle(&raw, memory->address()), "cuIpcGetMemHandle");
  RegionHandle handle = describe(Transport::Legacy, key, size);
  std::memcpy(handle.legacy.data(), &raw, sizeof raw);

  auto& known = per_process<KnownRegions>();
  const std::lock_guard lock(known.mutex);
  known.add(key, memory);
  return share(gpu, std::move(handle), std::move(memory));
}

std::shared_ptr<Region> allocate_private_device(const std::shared_ptr<Gpu>& gpu, uint64_t size) {
  return share(gpu, describe(Transport::Legacy, {}, size), allocate(gpu, size));
}

std::shared_ptr<Region> import_legacy(const RegionHandle& handle, const std::shared_ptr<Gpu>& gpu) {
  auto& known = per_process<KnownRegions>();
  const std::lock_guard lock(known.mutex);
  const auto found = known.memories.find(handle.key);
  auto memory = found == known.memories.end() ? nullptr : found->second.lock();
  if (!memory) {
    memory = open(handle, gpu);
    known.add(handle.key, memory);
  }
  if (memory->size() < handle.size) throw_malformed("its memory is smaller than it says");
  return share(gpu, describe(Transport::Legacy, handle.key, handle.size), std::move(memory));
}

}  // namespace cudaipc::backends
