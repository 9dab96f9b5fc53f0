#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <variant>

#include "base/error.hpp"
#include "frame/published_frame.hpp"
#include "wire/stream.hpp"

namespace cudaipc {

struct StreamEnd {
  std::string failure;  // Empty for a clean end.
};

// Takes the index of a frame that could not be made.
struct FailedFrame {
  Error error;
};

// Keeps frames, events and the end in order behind a frame that is still being written.
// The Announcer owns it. It has no lock of its own: any thread calls it under the publisher's.
class PublishQueue {
 public:
  using Item = std::variant<FrameRef, FailedFrame, Event, StreamEnd>;

  void push(Item item, bool ready) { entries_.push_back({std::move(item), ready}); }

  [[nodiscard]] bool contains(const PublishedFrame& frame) const {
    return std::ranges::any_of(entries_, [&](const Entry& entry) { return entry.holds(frame); });
  }

  void mark_written(const PublishedFrame& frame) {
    for (Entry& entry : entries_) entry.ready = entry.ready || entry.holds(frame);
  }

  // The oldest item, unless it has to wait.
  std::optional<Item> pop_ready() {
    if (entries_.empty() || !entries_.front().ready) return std::nullopt;
    Item item = std::move(entries_.front().item);
    entries_.pop_front();
    return item;
  }

  void clear() { entries_.clear(); }

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] size_t frames() const {
    return std::ranges::count_if(
        entries_, [](const Entry& entry) { return std::holds_alternative<FrameRef>(entry.item); });
  }
  [[nodiscard]] std::optional<uint64_t> first_index() const {
    for (const Entry& entry : entries_) {
      if (const auto* frame = std::get_if<FrameRef>(&entry.item)) return (*frame)->info.index;
    }
    return std::nullopt;
  }
  [[nodiscard]] bool ends_the_stream() const {
    return !entries_.empty() && std::holds_alternative<StreamEnd>(entries_.back().item);
  }

 private:
  struct Entry {
    Item item;
    bool ready = true;

    [[nodiscard]] bool holds(const PublishedFrame& frame) const {
      const auto* own = std::get_if<FrameRef>(&item);
      return own != nullptr && own->get() == &frame;
    }
  };

  std::deque<Entry> entries_;
};

}  // namespace cudaipc
