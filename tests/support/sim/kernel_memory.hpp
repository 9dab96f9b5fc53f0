#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "address_space.hpp"

namespace cudaipc::sim {

// The device memory that one launch may touch: what was mapped when it was queued. The launch owns
// it, and uses it on its stream's thread.
class KernelMemory {
 public:
  struct BadAccess {
    const char* why;
  };

  // Needs the driver's lock.
  explicit KernelMemory(CUdevice device);

  // Where the CPU finds `size` bytes at `address`. Throws BadAccess.
  std::byte* translate(std::uint64_t address, std::size_t size, std::size_t alignment, bool writes);

 private:
  struct Range {
    std::uint64_t address;
    std::size_t size;
    bool is_writable;
    // It does not keep the memory, whose release other tests look for.
    std::weak_ptr<Mapping> mapping;
    std::shared_ptr<Mapping> in_use;
  };

  std::vector<Range> ranges_;
  Range* last_[2] = {};  // The last one read, and the last one written.
};

}  // namespace cudaipc::sim
