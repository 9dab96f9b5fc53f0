#include "batch/alignment.hpp"

#include <algorithm>

namespace cudaipc {
namespace {

// The earliest time among the frames that `choice` takes.
uint64_t earliest(std::span<const CameraQueue> cameras, const Choice& choice) {
  uint64_t time = UINT64_MAX;
  for (size_t i = 0; i < cameras.size(); ++i) {
    if (const auto place = choice[i]) time = std::min(time, cameras[i].times[*place]);
  }
  return time;
}

// The time of the frame that has waited longest.
uint64_t longest_waiting(std::span<const CameraQueue> cameras) {
  std::pair longest{kForever, UINT64_MAX};
  for (const CameraQueue& camera : cameras) {
    if (!camera.times.empty()) longest = std::min(longest, {camera.waiting_since, camera.times[0]});
  }
  return longest.second;
}

bool is_past(uint64_t time, uint64_t start, uint64_t span) {
  return time > start && time - start > span;
}

// The newest frames within the span, with one from every camera that has any.
std::optional<Choice> newest_full_set(std::span<const CameraQueue> cameras, uint64_t span) {
  Choice choice(cameras.size());
  for (size_t i = 0; i < cameras.size(); ++i) {
    if (!cameras[i].times.empty()) choice[i] = cameras[i].times.size() - 1;
  }
  for (bool has_moved = true; has_moved;) {
    has_moved = false;
    const uint64_t start = earliest(cameras, choice);
    for (size_t i = 0; i < cameras.size(); ++i) {
      for (auto& place = choice[i]; place && is_past(cameras[i].times[*place], start, span);) {
        if (*place == 0) return std::nullopt;
        --*place;
        has_moved = true;
      }
    }
  }
  return choice;
}

}  // namespace

std::optional<Choice> choose_frames(std::span<const CameraQueue> cameras, const AlignmentRule& rule,
                                    bool is_overdue) {
  const auto is_empty = [](const CameraQueue& camera) { return camera.times.empty(); };
  const auto is_missing = [&](const CameraQueue& each) {
    return each.is_awaited && is_empty(each);
  };
  if (std::ranges::all_of(cameras, is_empty)) return std::nullopt;
  if (!is_overdue && std::ranges::any_of(cameras, is_missing)) return std::nullopt;
  if (rule.span && rule.may_drop) {
    if (auto choice = newest_full_set(cameras, *rule.span)) return choice;
    // A camera that lags may yet bring the frames that match those of the others.
    if (!is_overdue) return std::nullopt;
  }

  Choice choice(cameras.size());
  for (size_t i = 0; i < cameras.size(); ++i) {
    if (!is_empty(cameras[i])) choice[i] = 0;
  }
  if (!rule.span) return choice;
  // One frame goes with whatever matches it, and the others keep theirs for a later batch. Lossless
  // streams stay in step only if that is the oldest. Otherwise it is the one that has waited
  // longest, because a camera that lags always has the oldest.
  const uint64_t leader = rule.may_drop ? longest_waiting(cameras) : earliest(cameras, choice);
  for (size_t i = 0; i < cameras.size(); ++i) {
    if (choice[i] && is_past(leader, cameras[i].times[0], *rule.span)) choice[i].reset();
  }
  const uint64_t start = earliest(cameras, choice);
  for (size_t i = 0; i < cameras.size(); ++i) {
    if (choice[i] && is_past(cameras[i].times[0], start, *rule.span)) choice[i].reset();
  }
  return choice;
}

}  // namespace cudaipc
