#pragma once

#include <gst/video/video.h>

#include "cudaipc/memory/device.hpp"
#include "cudaipc/memory/memory_backing.hpp"

namespace cudaipc::gst {

// A GstCudaMemory for a lease, laid out as `info` says. When its last reference goes, the lease
// ends once the GPU work that may still use it has run.
//
// The GstMemory itself then waits for the next frame in the same place, because textures and
// encoder registrations hang on it.
Ref<GstMemory> wrap_device_memory(const std::shared_ptr<Device>& device, MemoryBacking lease,
                                  const GstVideoInfo& info);

// The slot behind such a memory, or null for any other.
std::shared_ptr<Slot> device_slot_of(GstMemory* memory);

// For such a memory: the fence behind all that was written to it, by the GPU or through a CPU
// map. The caller must keep the slot until that has passed.
Fence take_over_writes(GstMemory* memory, Clock::duration patience);

}  // namespace cudaipc::gst
