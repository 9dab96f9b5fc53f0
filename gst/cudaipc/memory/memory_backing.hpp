#pragma once

#include <memory>
#include <variant>

#include "frame/frame.hpp"
#include "memory/slot_pool.hpp"

namespace cudaipc::gst {

// What holds the pixels of a GstMemory of ours: a slot of this process, or a producer's frame,
// which is read-only.
using MemoryBacking = std::variant<std::shared_ptr<Slot>, Frame>;

}  // namespace cudaipc::gst
