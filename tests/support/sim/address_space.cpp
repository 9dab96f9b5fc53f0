#include "address_space.hpp"

#include <sys/mman.h>

#include <cstring>
#include <iterator>
#include <utility>
#include <vector>

#include "call.hpp"
#include "context.hpp"

namespace cudaipc::sim {
namespace {

constexpr std::size_t kAllocationAlignment = 512;
constexpr int kFreedByte = 0xdd;

}  // namespace

Mapping& AddressSpace::add(Mapping::Kind kind, CUdeviceptr address, std::size_t size) {
  auto mapping = std::make_shared<Mapping>();
  mapping->kind = kind;
  mapping->address = address;
  mapping->size = size;
  if (kind != Mapping::Kind::kVmm) mapping->owner = current_context()->handle();
  return *(mappings_[address] = std::move(mapping));
}

Mapping& AddressSpace::add(Mapping::Kind kind, std::shared_ptr<Backing> backing) {
  Mapping& mapping = add(kind, reserve(backing->size(), kAllocationAlignment), backing->size());
  mapping.backing = std::move(backing);
  return mapping;
}

std::shared_ptr<Mapping> AddressSpace::find(CUdeviceptr address) const {
  const auto next = mappings_.upper_bound(address);
  if (next == mappings_.begin()) return nullptr;
  const std::shared_ptr<Mapping>& mapping = std::prev(next)->second;
  return address - mapping->address < mapping->size ? mapping : nullptr;
}

std::shared_ptr<Mapping> AddressSpace::at(CUdeviceptr address, Mapping::Kind kind) const {
  const auto found = mappings_.find(address);
  require(found != mappings_.end() && found->second->kind == kind, CUDA_ERROR_INVALID_VALUE,
          "the address does not start memory of the kind that this call takes");
  return found->second;
}

std::shared_ptr<Mapping> AddressSpace::find_opened(std::uint64_t inode) const {
  for (const auto& [address, mapping] : mappings_) {
    if (mapping->kind == Mapping::Kind::kOpened && mapping->inode == inode) return mapping;
  }
  return nullptr;
}

bool AddressSpace::overlaps(CUdeviceptr address, std::size_t size) const {
  const auto next = mappings_.lower_bound(address);
  return find(address) || (next != mappings_.end() && next->first - address < size);
}

void AddressSpace::remove(Mapping& mapping) {
  require(!mapping.removed.exchange(true), CUDA_ERROR_INVALID_VALUE, "the memory is freed twice");
  const auto entry = mappings_.extract(mapping.address);
  // What importers see after this is undefined, so make sure that it is not the frame.
  if (mapping.exported) std::memset(mapping.backing->data(), kFreedByte, mapping.size);
  if (mapping.kind == Mapping::Kind::kAllocated || mapping.kind == Mapping::Kind::kOpened) {
    unreserve(mapping.address, mapping.size);
  } else if (mapping.kind == Mapping::Kind::kHostAllocated) {
    munmap(reinterpret_cast<void*>(mapping.address), mapping.size);
  }
}

void AddressSpace::remove_owned_by(CUcontext owner) {
  std::vector<std::shared_ptr<Mapping>> owned;
  for (const auto& [address, mapping] : mappings_) {
    if (mapping->owner == owner) owned.push_back(mapping);
  }
  for (const auto& mapping : owned) remove(*mapping);
}

CUdeviceptr AddressSpace::reserve(std::size_t size, std::size_t alignment) {
  const std::size_t padded_size = size + alignment;
  require(padded_size > size, CUDA_ERROR_OUT_OF_MEMORY, "the size overflows");
  void* padded =
      mmap(nullptr, padded_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(padded != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY, "out of address space");
  const CUdeviceptr address = (reinterpret_cast<CUdeviceptr>(padded) / alignment + 1) * alignment;
  reservations_[address] = {.size = size, .padded = padded, .padded_size = padded_size};
  return address;
}

void AddressSpace::unreserve(CUdeviceptr address, std::size_t size) {
  const auto found = reservations_.find(address);
  require(found != reservations_.end() && found->second.size == size, CUDA_ERROR_INVALID_VALUE,
          "the range is not a reservation");
  require(!overlaps(address, size), CUDA_ERROR_INVALID_VALUE, "the range is still mapped");
  munmap(found->second.padded, found->second.padded_size);
  reservations_.erase(found);
}

bool AddressSpace::is_reserved(CUdeviceptr address, std::size_t size) const {
  const auto next = reservations_.upper_bound(address);
  if (next == reservations_.begin()) return false;
  const auto& [start, reservation] = *std::prev(next);
  return size <= reservation.size && address - start <= reservation.size - size;
}

AddressSpace& address_space() {
  return immortal<AddressSpace>();
}

}  // namespace cudaipc::sim
