#include "session/producer/flow_control.hpp"

namespace cudaipc {

FlowControl::Verdict FlowControl::judge(Goal goal, const Consumer& consumer,
                                        std::optional<Stall>& stall, Deadline now) const {
  if (consumer.meets_goal) {
    stall.reset();
    return Verdict::Proceed;
  }
  // Only taking a frame makes room. At the end of the stream, a release is progress too.
  const uint64_t progress =
      consumer.frames_taken + (goal == Goal::Delivery ? consumer.frames_released : 0);
  if (!stall || stall->progress != progress) stall = {deadline_from(now), progress};
  if (now < stall->expires) return Verdict::Wait;
  if (goal == Goal::Room) return Verdict::Evict;
  // At the end, it is left alone if it loses nothing by our exit, or was given no time at all.
  return consumer.would_lose_frames_at_exit && max_stall_ms_ > 0 ? Verdict::Evict
                                                                 : Verdict::Proceed;
}

Deadline FlowControl::handshake_deadline(Deadline now) {
  if (!handshake_deadline_) handshake_deadline_ = deadline_from(now);
  return *handshake_deadline_;
}

Deadline FlowControl::deadline_from(Deadline now) const {
  return max_stall_ms_ < 0 ? kForever : now + std::chrono::milliseconds(max_stall_ms_);
}

}  // namespace cudaipc
