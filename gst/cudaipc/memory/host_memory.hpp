#pragma once

#include "cudaipc/common/refs.hpp"
#include "cudaipc/memory/memory_backing.hpp"

namespace cudaipc::gst {

// System memory for the first `size` bytes of `backing`, which is released when it is freed.
Ref<GstMemory> wrap_host_memory(MemoryBacking backing, gsize size);

// The slot behind such a memory, or null for any other.
std::shared_ptr<Slot> host_slot_of(GstMemory* memory);

}  // namespace cudaipc::gst
