#pragma once

#include <gst/video/video.h>

#include "cudaipc/memory/device.hpp"
#include "cudaipc/memory/memory_backing.hpp"

namespace cudaipc::gst {

// A GstCudaMemory on `backing`, laid out as `info` says. After its last reference has gone, the
// backing is released once the GPU work that may still use it has run.
//
// The GstMemory itself is then cached for the next frame in the same place, because textures and
// encoder registrations are attached to it.
Ref<GstMemory> wrap_device_memory(const std::shared_ptr<Device>& device, MemoryBacking backing,
                                  const GstVideoInfo& info);

// The slot behind such a memory, or null for any other.
std::shared_ptr<Slot> device_slot_of(GstMemory* memory);

// The fence behind all that was written to such a memory, by the GPU or through a CPU map. The
// caller must keep the slot until it has passed. `spin_time` is as for Fence::add_stream().
Fence fence_after_writes(GstMemory* memory, Clock::duration spin_time);

}  // namespace cudaipc::gst
