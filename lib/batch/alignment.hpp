#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/time.hpp"

// Decides which frames of several cameras go into one batch. It knows only their times.
namespace cudaipc {

struct CameraQueue {
  std::vector<uint64_t> times;  // The clock times of its waiting frames, in their order.
  bool is_awaited = false;      // Whether a batch should wait for a frame of it.
  Deadline waiting_since{};     // When it last had no frame waiting.
};

struct AlignmentRule {
  std::optional<uint64_t> span;  // How far apart a batch's times may lie.
  bool may_drop = true;          // Whether older frames may be passed over for a full batch.
};

// For each camera, the place in its queue of the frame to take, if any. Those before it are
// dropped.
using Choice = std::vector<std::optional<size_t>>;

// Nothing while waiting may still give a fuller batch. With `is_overdue`, nothing only if no frame
// is waiting.
std::optional<Choice> choose_frames(std::span<const CameraQueue> cameras, const AlignmentRule& rule,
                                    bool is_overdue);

}  // namespace cudaipc
