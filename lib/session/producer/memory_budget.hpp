#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "base/time.hpp"

namespace cudaipc {

// Decides what a producer does when it can get no slot and has nothing left to drop: wait, evict
// the consumer that holds the most, or fail. The SlotPool counts the bytes.
//
// PublisherCore owns it. It has no lock of its own: any thread calls it under the publisher's.
class MemoryBudget {
 public:
  // The consumer that holds and queues the most frames.
  struct LargestHolder {
    size_t frames = 0;
    bool is_lossless = false;
  };

  enum class Verdict : uint8_t { Wait, Evict, Fail };

  MemoryBudget(uint64_t bytes, int64_t max_stall_ms) : bytes_(bytes), max_stall_ms_(max_stall_ms) {}

  // The wait starts again whenever `progress` changes, and after any other verdict than Wait.
  Verdict judge(const LargestHolder& holder, uint64_t progress, Deadline now);
  // The producer is not waiting for a slot after all.
  void stop_waiting() { wait_.reset(); }

  // Throws Errc::OutOfMemory unless a whole stream fits.
  void require_room_for(uint64_t frames, uint64_t frame_bytes) const;
  // `what` completes "The memory-budget cannot hold ...".
  [[nodiscard]] Error too_small_for(const std::string& what) const;

 private:
  struct Waiting {
    Deadline since;
    uint64_t progress = 0;
  };

  // Nothing means for ever.
  [[nodiscard]] std::optional<Clock::duration> timeout_for(const LargestHolder& holder) const;

  uint64_t bytes_;
  int64_t max_stall_ms_;
  std::optional<Waiting> wait_;
};

}  // namespace cudaipc
