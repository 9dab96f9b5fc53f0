#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/time.hpp"

namespace cudaipc {

// Decides how long a lossless consumer may keep the producer waiting, and when it is evicted.
// PublisherCore owns it. It has no lock of its own: any thread calls it under the publisher's.
class FlowControl {
 public:
  enum class Goal : uint8_t {
    Room,      // Every lossless consumer can take another frame.
    Delivery,  // The producer could exit without harm to a lossless consumer.
  };

  // How far the producer may run ahead of the GPU that writes its frames.
  static constexpr size_t kMostUnwrittenFrames = 4;

  struct Consumer {
    bool meets_goal = false;
    uint64_t frames_taken = 0;
    uint64_t frames_released = 0;
    bool would_lose_frames_at_exit = false;
  };

  // One consumer's wait, which its connection stores. It starts again when `progress` changes.
  struct Stall {
    Deadline expires;
    uint64_t progress = 0;
  };

  enum class Verdict : uint8_t { Proceed, Wait, Evict };

  // A negative time means no limit.
  explicit FlowControl(int64_t max_stall_ms) : max_stall_ms_(max_stall_ms) {}

  // After Wait, ask again by stall->expires at the latest.
  Verdict judge(Goal goal, const Consumer& consumer, std::optional<Stall>& stall,
                Deadline now) const;

  // Until when the first frame waits for lossless consumers that have connected but not joined.
  // The time runs from the first call.
  Deadline handshake_deadline(Deadline now);

 private:
  [[nodiscard]] Deadline deadline_from(Deadline now) const;

  int64_t max_stall_ms_;
  std::optional<Deadline> handshake_deadline_;
};

}  // namespace cudaipc
