#include "session/producer/late_join_state.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace cudaipc {

bool LateJoinState::keep_event(const std::string& key, SharedMessage message) {
  if (const auto known = std::ranges::find(events_, key, &StickyEvent::key);
      known != events_.end()) {
    known->message = std::move(message);
    return true;
  }
  if (events_.size() == limits::kStickyEvents) return false;
  events_.push_back({key, std::move(message)});
  return true;
}

void LateJoinState::forget_events(const std::string& key_prefix) {
  std::erase_if(events_,
                [&](const StickyEvent& event) { return event.key.starts_with(key_prefix); });
}

std::optional<DeferredFrame> LateJoinState::defer(DeferredFrame frame) {
  newest_.reset();
  return std::exchange(deferred_, std::move(frame));
}

}  // namespace cudaipc
