// Virtual memory management: cuMemCreate and its family, shared by fd.
#include <fcntl.h>

#include <algorithm>
#include <span>

#include "address_space.hpp"
#include "call.hpp"
#include "device.hpp"
#include "settings.hpp"

using namespace cudaipc::sim;

namespace {

constexpr std::size_t kGranularity = std::size_t{2} << 20;

struct Allocation {
  std::shared_ptr<Backing> backing;
  bool exportable = false;
};

using Allocations = std::map<CUmemGenericAllocationHandle, Allocation>;

CUresult vmm_call(const char* name, const std::function<void()>& body) {
  return call(name, Needs::kInit, [&] {
    require(settings().vmm, CUDA_ERROR_NOT_SUPPORTED, "CUDAIPC_SIM_NO_VMM is set");
    body();
  });
}

CUmemGenericAllocationHandle add_allocation(Allocation allocation) {
  return immortal<Allocations>().emplace(next_handle(), std::move(allocation)).first->first;
}

const Allocation& find_allocation(CUmemGenericAllocationHandle handle) {
  const auto found = immortal<Allocations>().find(handle);
  require(found != immortal<Allocations>().end(), CUDA_ERROR_INVALID_VALUE, "no such allocation");
  return found->second;
}

CUdevice device_at(const CUmemLocation& location) {
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE, CUDA_ERROR_INVALID_VALUE,
          "the location is not a device");
  gpu_of(location.id);
  return location.id;
}

CUdevice device_in(const CUmemAllocationProp& properties) {
  require(properties.type == CU_MEM_ALLOCATION_TYPE_PINNED, CUDA_ERROR_INVALID_VALUE,
          "the allocation type must be pinned");
  return device_at(properties.location);
}

void require_granular(std::size_t size) {
  require(size > 0 && size % kGranularity == 0, CUDA_ERROR_INVALID_VALUE,
          "not a multiple of the granularity");
}

void require_fd_type(CUmemAllocationHandleType type) {
  require(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED,
          "only fds can be shared");
}

std::shared_ptr<Mapping> whole_mapping(CUdeviceptr address, std::size_t size) {
  auto mapping = address_space().at(address, Mapping::Kind::kVmm);
  require(size == mapping->size, CUDA_ERROR_INVALID_VALUE, "the size is not the mapping's");
  return mapping;
}

}  // namespace

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return vmm_call(__func__, [&] {
    device_in(out(properties));
    out(granularity) = kGranularity;
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* properties, unsigned long long /*flags*/) {
  return vmm_call(__func__, [&] {
    require_granular(size);
    out(handle) = add_allocation({
        .backing = std::make_shared<Backing>(Sharing::kVmm, device_in(out(properties)), size),
        .exportable = properties->requestedHandleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
    });
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return vmm_call(__func__, [&] {
    require(immortal<Allocations>().erase(handle) == 1, CUDA_ERROR_INVALID_VALUE,
            "no such allocation");
  });
}

CUresult cuMemExportToShareableHandle(void* shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type,
                                      unsigned long long /*flags*/) {
  return vmm_call(__func__, [&] {
    require_fd_type(type);
    const Allocation& allocation = find_allocation(handle);
    require(allocation.exportable, CUDA_ERROR_INVALID_VALUE, "not created for export as an fd");
    // The real driver does not promise close-on-exec.
    int& fd = out(static_cast<int*>(shareable));
    fd = fcntl(allocation.backing->fd(), F_DUPFD, 0);
    require(fd >= 0, CUDA_ERROR_OPERATING_SYSTEM, "out of fds");
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shareable,
                                        CUmemAllocationHandleType type) {
  return vmm_call(__func__, [&] {
    require_fd_type(type);
    const int fd = static_cast<int>(reinterpret_cast<std::intptr_t>(shareable));
    out(handle) = add_allocation({.backing = std::make_shared<Backing>(Sharing::kVmm, fd)});
  });
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                CUmemGenericAllocationHandle handle) {
  return vmm_call(__func__, [&] {
    const Allocation& allocation = find_allocation(handle);
    out(properties) = {};
    properties->type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties->location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties->location.id = allocation.backing->device();
    if (allocation.exportable) {
      properties->requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    }
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t alignment,
                             CUdeviceptr /*hint*/, unsigned long long /*flags*/) {
  return vmm_call(__func__, [&] {
    require_granular(size);
    out(address) = address_space().reserve(size, std::max(alignment, kGranularity));
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  return vmm_call(__func__, [&] { address_space().unreserve(address, size); });
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long /*flags*/) {
  return vmm_call(__func__, [&] {
    const Allocation& allocation = find_allocation(handle);
    require_granular(address);
    require(size <= allocation.backing->size(), CUDA_ERROR_INVALID_VALUE,
            "the size exceeds the allocation's");
    require(offset == 0 && size == allocation.backing->size(), CUDA_ERROR_NOT_SUPPORTED,
            "an allocation is mapped whole");
    require(address_space().is_reserved(address, size) && !address_space().overlaps(address, size),
            CUDA_ERROR_INVALID_VALUE, "the range is not reserved and free");
    address_space().add(Mapping::Kind::kVmm, address, size).backing = allocation.backing;
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  return vmm_call(__func__, [&] { address_space().remove(*whole_mapping(address, size)); });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* grants,
                        size_t count) {
  return vmm_call(__func__, [&] {
    const auto mapping = whole_mapping(address, size);
    for (const CUmemAccessDesc& grant : std::span(&out(grants), count)) {
      const CUdevice device = device_at(grant.location);
      require(can_reach(device, mapping->backing->device()), CUDA_ERROR_INVALID_DEVICE,
              "the device cannot reach the memory's GPU");
      mapping->access[device] = grant.flags;
    }
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location,
                        CUdeviceptr address) {
  return vmm_call(__func__, [&] {
    out(flags) = address_space().at(address, Mapping::Kind::kVmm)->access[device_at(out(location))];
  });
}
