// Ordinary device memory, page-locked host memory, and questions about pointers.
#include <sys/mman.h>

#include "address_space.hpp"
#include "call.hpp"
#include "context.hpp"
#include "settings.hpp"

using namespace cudaipc::sim;
using Kind = Mapping::Kind;

namespace {

constexpr std::size_t kPitchAlignment = 512;

CUdeviceptr allocate(std::size_t size) {
  auto backing = std::make_shared<Backing>(Sharing::kLegacy, current_context()->device(), size);
  return address_space().add(Kind::kAllocated, std::move(backing)).address;
}

// Like the real calls, waits for the context's work first.
void free_when_idle(CUdeviceptr address, Kind kind) {
  if (address == 0) return;
  const auto mapping = address_space().at(address, kind);
  find_context(mapping->owner)->synchronize();
  address_space().remove(*mapping);
}

std::shared_ptr<Mapping> known(CUdeviceptr address) {
  auto mapping = address_space().find(address);
  require(mapping != nullptr, CUDA_ERROR_INVALID_VALUE, "the driver does not know the address");
  return mapping;
}

template <typename T>
void store(void* destination, T value) {
  out(static_cast<T*>(destination)) = value;
}

}  // namespace

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return call(__func__, Needs::kContext, [&] {
    out(total) = settings().memory;
    out(free) = settings().memory - Backing::bytes_allocated(current_context()->device());
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return call(__func__, Needs::kContext, [&] { out(address) = allocate(size); });
}

CUresult cuMemAllocPitch(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                         unsigned int element_size) {
  return call(__func__, Needs::kContext, [&] {
    require(element_size == 4 || element_size == 8 || element_size == 16, CUDA_ERROR_INVALID_VALUE,
            "the element size must be 4, 8 or 16");
    out(pitch) = (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment;
    out(address) = allocate(*pitch * height);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return call(__func__, Needs::kContext, [&] { free_when_idle(address, Kind::kAllocated); });
}

CUresult cuMemAllocHost(void** pointer, size_t size) {
  return call(__func__, Needs::kContext, [&] {
    require(size > 0, CUDA_ERROR_INVALID_VALUE, "the size is 0");
    out(pointer) = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(*pointer != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY, "mmap failed");
    address_space().add(Kind::kHostAllocated, reinterpret_cast<CUdeviceptr>(*pointer), size);
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned int /*flags*/) {
  return cuMemAllocHost(pointer, size);
}

CUresult cuMemFreeHost(void* pointer) {
  return call(__func__, Needs::kContext, [&] {
    free_when_idle(reinterpret_cast<CUdeviceptr>(pointer), Kind::kHostAllocated);
  });
}

CUresult cuMemHostRegister(void* pointer, size_t size, unsigned int /*flags*/) {
  return call(__func__, Needs::kContext, [&] {
    const auto address = reinterpret_cast<CUdeviceptr>(pointer);
    require(address != 0 && size > 0, CUDA_ERROR_INVALID_VALUE, "the range is empty");
    require(!address_space().overlaps(address, size), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
            "the range is already registered");
    address_space().add(Kind::kHostRegistered, address, size);
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  return call(__func__, Needs::kContext, [&] {
    free_when_idle(reinterpret_cast<CUdeviceptr>(pointer), Kind::kHostRegistered);
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned int /*flags*/) {
  return call(__func__, Needs::kContext, [&] {
    out(address) = reinterpret_cast<CUdeviceptr>(pointer);
    require(!known(*address)->backing, CUDA_ERROR_INVALID_VALUE, "this is not host memory");
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  return call(__func__, Needs::kContext, [&] {
    const auto mapping = address_space().find(address);
    require(mapping != nullptr, CUDA_ERROR_NOT_FOUND, "the driver does not know the address");
    if (base != nullptr) *base = mapping->address;
    if (size != nullptr) *size = mapping->size;
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return call(__func__, Needs::kInit, [&] {
    const auto mapping = known(address);
    const Backing* backing = mapping->backing.get();
    switch (attribute) {
      case CU_POINTER_ATTRIBUTE_CONTEXT:
        return store(value, mapping->owner);
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return store<unsigned int>(value, backing ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST);
      case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return store(value, address);
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return store(value, backing ? backing->device() : find_context(mapping->owner)->device());
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return store(value, mapping->address);
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return store(value, mapping->size);
      case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return store(value, 0);
      case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        return store<int>(value, mapping->kind == Kind::kAllocated && settings().legacy ? 1 : 0);
      default:
        refuse(CUDA_ERROR_NOT_SUPPORTED, "this attribute is not simulated");
    }
  });
}
