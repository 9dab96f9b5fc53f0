#include <fcntl.h>

#include "base/error.hpp"
#include "base/round.hpp"
#include "cuda/driver.hpp"
#include "memory/backends.hpp"
#include "memory/picture.hpp"

namespace cudaipc::backends {
namespace {

constexpr auto kHandleType = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

// GPU memory that is shared as a file descriptor, in mmap mode. Region says who owns it. It is
// built in steps, each of which the destructor undoes if it was reached.
class VmmRegion final : public Region {
 public:
  VmmRegion(const std::shared_ptr<Gpu>& gpu, RegionKey key, uint64_t size)
      : Region(gpu, describe(Transport::Mmap, key, size)) {}
  VmmRegion(const VmmRegion&) = delete;
  VmmRegion& operator=(const VmmRegion&) = delete;

  ~VmmRegion() override {
    const Gpu::Scope scope(*gpu_, std::nothrow);
    if (!scope) return;
    if (mapped_) driver().cuMemUnmap(device_pointer(base_), size());
    if (base_ != nullptr) driver().cuMemAddressFree(device_pointer(base_), size());
    if (allocation_) driver().cuMemRelease(*allocation_);
  }

  void create() {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.requestedHandleTypes = kHandleType;
    properties.location = location();
    size_t step = 0;
    check_cuda(driver().cuMemGetAllocationGranularity(&step, &properties,
                                                      CU_MEM_ALLOC_GRANULARITY_MINIMUM),
               "cuMemGetAllocationGranularity");
    handle_.size = round_up(handle_.size, uint64_t{step});

    CUmemGenericAllocationHandle allocation = 0;
    check_cuda(driver().cuMemCreate(&allocation, size(), &properties, 0), "cuMemCreate");
    allocation_ = allocation;
    int fd = -1;
    check_cuda(driver().cuMemExportToShareableHandle(&fd, allocation, kHandleType, 0),
               "cuMemExportToShareableHandle");
    handle_.fd = Fd(fd);
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    map(allocation, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  }

  void import(const Fd& fd) {
    CUmemGenericAllocationHandle allocation = 0;
    void* shared = reinterpret_cast<void*>(static_cast<intptr_t>(fd.get()));
    const CUresult result =
        driver().cuMemImportFromShareableHandle(&allocation, shared, kHandleType);
    if (result != CUDA_SUCCESS) {
      throw Error(Errc::Unavailable,
                  "Could not import the producer's GPU memory in mmap mode "
                  "(cuMemImportFromShareableHandle failed with " +
                      result_name(result) +
                      "). Give both processes the same GPU, or use ipc-mode=legacy or host.");
    }
    allocation_ = allocation;
    map(allocation, CU_MEM_ACCESS_FLAGS_PROT_READ);
  }

 private:
  [[nodiscard]] CUmemLocation location() const {
    CUmemLocation place{};
    place.type = CU_MEM_LOCATION_TYPE_DEVICE;
    place.id = gpu_->device();
    return place;
  }

  void map(CUmemGenericAllocationHandle allocation, CUmemAccess_flags flags) {
    CUdeviceptr address = 0;
    check_cuda(driver().cuMemAddressReserve(&address, size(), 0, 0, 0), "cuMemAddressReserve");
    base_ = device_address(address);
    check_cuda(driver().cuMemMap(address, size(), 0, allocation, 0), "cuMemMap");
    mapped_ = true;
    const CUmemAccessDesc access{location(), flags};
    check_cuda(driver().cuMemSetAccess(address, size(), &access, 1), "cuMemSetAccess");
  }

  std::optional<CUmemGenericAllocationHandle> allocation_;
  bool mapped_ = false;
};

}  // namespace

std::shared_ptr<Region> allocate_vmm(const std::shared_ptr<Gpu>& gpu, RegionKey key,
                                     uint64_t size) {
  const Gpu::Scope scope(*gpu);
  auto region = std::make_unique<VmmRegion>(gpu, key, size);
  region->create();
  return Region::share(std::move(region));
}

std::shared_ptr<Region> import_vmm(const RegionHandle& handle, const std::shared_ptr<Gpu>& gpu) {
  const Gpu::Scope scope(*gpu);
  auto region = std::make_unique<VmmRegion>(gpu, handle.key, handle.size);
  region->import(handle.fd);
  return Region::share(std::move(region));
}

}  // namespace cudaipc::backends
