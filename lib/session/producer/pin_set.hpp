#pragma once

#include <algorithm>
#include <map>

#include "base/limits.hpp"
#include "session/producer/history.hpp"
#include "wire/stream.hpp"

namespace cudaipc {

// The frames of a bounded history that one reader has pinned. It shares them with the history, so
// they take more memory only once that has evicted them. A StoreConsumer owns it, and calls it
// under the publisher's lock.
class PinSet {
 public:
  // Pins as much of `wanted` as fits the limit, and returns that. None of it has been evicted.
  IndexSpan add(uint64_t id, IndexSpan wanted, const History& history) {
    if (pins_.size() == limits::kPins || pins_.contains(id)) {
      throw_malformed("it has too many pins, or used a pin's id twice");
    }
    const uint64_t longest = limits::kHistoriesInAPin * static_cast<uint64_t>(history.limit());
    Pin& pin = pins_[id];
    pin.span = wanted;
    if (wanted.stop - wanted.first > longest) pin.span.stop = wanted.first + longest;
    for (uint64_t index = pin.span.first; index < std::min(pin.span.stop, history.count());
         ++index) {
      if (FrameRef frame = history.frame_at(index)) pin.frames[index] = std::move(frame);
    }
    return pin.span;
  }

  void remove(uint64_t id) { pins_.erase(id); }
  void clear() { pins_.clear(); }

  // A pin may reach into the future.
  void on_frame(const FrameRef& frame) {
    for (auto& [id, pin] : pins_) {
      if (pin.span.contains(frame->info.index)) pin.frames[frame->info.index] = frame;
    }
  }

  // Null if no pin has it.
  [[nodiscard]] FrameRef find(uint64_t index) const {
    for (const auto& [id, pin] : pins_) {
      if (const auto found = pin.frames.find(index); found != pin.frames.end()) {
        return found->second;
      }
    }
    return nullptr;
  }

  // A frame counts once for each pin that has it.
  [[nodiscard]] size_t frames() const {
    size_t count = 0;
    for (const auto& [id, pin] : pins_) count += pin.frames.size();
    return count;
  }

 private:
  struct Pin {
    IndexSpan span;
    std::map<uint64_t, FrameRef> frames;
  };

  std::map<uint64_t, Pin> pins_;
};

}  // namespace cudaipc
