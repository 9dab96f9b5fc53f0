#include "surface.hpp"

#include "call.hpp"

namespace cudaipc::sim {

Surface::Surface(const Place& place, const Extent& extent, Use use, CUdevice device)
    : mapping(address_space().find(place.address)),
      data(reinterpret_cast<std::byte*>(place.address)),
      pitch(place.pitch) {
  require(extent.height == 1 || extent.width <= pitch, CUDA_ERROR_INVALID_VALUE,
          "a row is longer than the pitch");
  if (pageable()) {
    require(place.type != CU_MEMORYTYPE_DEVICE && place.address != 0 &&
                !address_space().is_reserved(place.address, 1),
            CUDA_ERROR_INVALID_VALUE, "the address is not mapped");
    return;
  }
  const std::size_t offset = place.address - mapping->address;
  const std::size_t room = mapping->size - offset;
  require(extent.width <= room &&
              (extent.height == 1 || extent.height - 1 <= (room - extent.width) / pitch),
          CUDA_ERROR_INVALID_VALUE, "the range leaves its allocation");
  if (!on_device()) return;
  require(place.type != CU_MEMORYTYPE_HOST, CUDA_ERROR_INVALID_VALUE,
          "device memory was given as host memory");
  if (mapping->kind == Mapping::Kind::kVmm) {
    const CUmemAccess_flags access = mapping->access[device];
    require(access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ||
                (access == CU_MEM_ACCESS_FLAGS_PROT_READ && use == Use::kRead),
            CUDA_ERROR_INVALID_VALUE, "cuMemSetAccess has not allowed this access");
  }
  data = mapping->backing->data() + offset;
}

}  // namespace cudaipc::sim
