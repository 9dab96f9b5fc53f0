#include "session/producer/memory_budget.hpp"

#include <algorithm>

#include "base/time_limits.hpp"

namespace cudaipc {

MemoryBudget::Verdict MemoryBudget::judge(const LargestHolder& holder, uint64_t progress,
                                          Deadline now) {
  if (!wait_ || wait_->progress != progress) wait_ = {now, progress};
  const auto timeout = timeout_for(holder);
  if (!timeout || now - wait_->since < *timeout) return Verdict::Wait;
  wait_.reset();
  return holder.frames > 0 ? Verdict::Evict : Verdict::Fail;
}

std::optional<Clock::duration> MemoryBudget::timeout_for(const LargestHolder& holder) const {
  // Every consumer keeps a frame or two, so that many does not show that it is the cause.
  constexpr size_t kUsualFrames = 2;
  if (holder.frames <= kUsualFrames) return time_limits::kBudgetTimeout;
  if (!holder.is_lossless) return time_limits::kBudgetTimeoutForLatest;
  if (max_stall_ms_ < 0) return std::nullopt;
  return std::chrono::milliseconds(max_stall_ms_);
}

void MemoryBudget::require_room_for(uint64_t frames, uint64_t frame_bytes) const {
  if (frames <= bytes_ / frame_bytes) return;
  throw too_small_for("the stream, which has about " + std::to_string(frames) + " frames of " +
                      byte_count_text(frame_bytes) + " and needs about " +
                      byte_count_text(std::min(frames, UINT64_MAX / frame_bytes) * frame_bytes));
}

Error MemoryBudget::too_small_for(const std::string& what) const {
  return {Errc::OutOfMemory, "The memory-budget of " + byte_count_text(bytes_) + " cannot hold " +
                                 what + ". Raise memory-budget, or use fewer or smaller frames."};
}

}  // namespace cudaipc
