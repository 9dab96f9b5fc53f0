#include "kernel_memory.hpp"

#include <algorithm>

namespace cudaipc::sim {

KernelMemory::KernelMemory(CUdevice device) {
  for (const auto& [address, mapping] : address_space().mappings()) {
    const CUmemAccess_flags access = mapping->kind == Mapping::Kind::kVmm
                                         ? mapping->access[device]
                                         : CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    if (!mapping->backing || access == CU_MEM_ACCESS_FLAGS_PROT_NONE) continue;
    ranges_.push_back(
        {address, mapping->size, access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE, mapping, nullptr});
  }
}

std::byte* KernelMemory::translate(std::uint64_t address, std::size_t size, std::size_t alignment,
                                   bool writes) {
  if (address % alignment != 0) throw BadAccess{"a kernel's access was misaligned"};
  const auto holds = [&](const Range& range) {
    return address >= range.address && address + size <= range.address + range.size;
  };
  Range*& range = last_[writes ? 1 : 0];
  if (range == nullptr || !holds(*range)) {
    const auto found = std::ranges::find_if(ranges_, holds);
    if (found == ranges_.end()) throw BadAccess{"a kernel's access left its allocation"};
    if (writes && !found->is_writable) throw BadAccess{"a kernel wrote to read-only memory"};
    found->in_use = found->mapping.lock();
    if (!found->in_use || found->in_use->removed) {
      throw BadAccess{"memory was unmapped before a queued kernel ran"};
    }
    range = &*found;
  }
  return range->in_use->backing->data() + (address - range->address);
}

}  // namespace cudaipc::sim
