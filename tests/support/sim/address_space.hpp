// The addresses that the driver knows. Device addresses are reserved without access, so that a
// CPU that follows one crashes as it would with a real GPU.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "backing.hpp"

namespace cudaipc::sim {

struct Mapping {
  enum class Kind : std::uint8_t { kAllocated, kOpened, kVmm, kHostAllocated, kHostRegistered };

  Kind kind = Kind::kAllocated;
  CUdeviceptr address = 0;
  std::size_t size = 0;
  std::shared_ptr<Backing> backing;              // Null for host memory.
  CUcontext owner = nullptr;                     // Null for VMM, which outlives contexts.
  std::map<CUdevice, CUmemAccess_flags> access;  // kVmm only.
  bool exported = false;                         // kAllocated only.
  std::uint64_t inode = 0;                       // kOpened only, as is `opens`.
  int opens = 0;
  std::atomic<bool> removed{false};  // Read by queued work, without the lock.
};

class AddressSpace {
 public:
  // Makes a mapping of the current context, or of none for VMM.
  Mapping& add(Mapping::Kind kind, CUdeviceptr address, std::size_t size);
  // The same at a fresh device address.
  Mapping& add(Mapping::Kind kind, std::shared_ptr<Backing> backing);

  // Null for an address that is unmapped or in pageable host memory.
  [[nodiscard]] std::shared_ptr<Mapping> find(CUdeviceptr address) const;
  // Refuses anything but the start of a mapping of this kind.
  [[nodiscard]] std::shared_ptr<Mapping> at(CUdeviceptr address, Mapping::Kind kind) const;
  [[nodiscard]] std::shared_ptr<Mapping> find_opened(std::uint64_t inode) const;
  [[nodiscard]] bool overlaps(CUdeviceptr address, std::size_t size) const;

  [[nodiscard]] const auto& mappings() const { return mappings_; }

  void remove(Mapping& mapping);
  void remove_owned_by(CUcontext owner);

  CUdeviceptr reserve(std::size_t size, std::size_t alignment);
  void unreserve(CUdeviceptr address, std::size_t size);
  [[nodiscard]] bool is_reserved(CUdeviceptr address, std::size_t size) const;

 private:
  struct Reservation {
    std::size_t size;
    void* padded;
    std::size_t padded_size;
  };

  std::map<CUdeviceptr, std::shared_ptr<Mapping>> mappings_;
  std::map<CUdeviceptr, Reservation> reservations_;
};

AddressSpace& address_space();

}  // namespace cudaipc::sim
