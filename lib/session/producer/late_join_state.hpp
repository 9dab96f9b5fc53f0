#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cuda/fence.hpp"
#include "frame/published_frame.hpp"
#include "memory/picture.hpp"

namespace cudaipc {

using SharedMessage = std::shared_ptr<const Bytes>;

// A frame that was not copied into shared memory, because nobody could have read it.
struct DeferredFrame {
  std::shared_ptr<PublishedFrame> frame;  // It has no slot yet.
  // It holds the caller's buffer, so it must be destroyed outside the publisher's lock.
  std::shared_ptr<std::function<Fence(const Picture&)>> copy;
};

// What a consumer that joins a running stream is given first: the sticky events, and the newest
// frame. The Announcer owns it. It has no lock of its own: any thread calls it under the
// publisher's.
class LateJoinState {
 public:
  struct StickyEvent {
    std::string key;
    SharedMessage message;
  };

  // Replaces the event with that key in its place. False if there are too many keys to add one.
  bool keep_event(const std::string& key, SharedMessage message);
  void forget_events(const std::string& key_prefix);
  [[nodiscard]] const std::vector<StickyEvent>& events() const { return events_; }

  void set_newest(FrameRef frame) { newest_ = std::move(frame); }
  [[nodiscard]] const FrameRef& newest() const { return newest_; }
  // False if there was none.
  bool drop_newest() { return std::exchange(newest_, nullptr) != nullptr; }

  // Takes the place of the newest frame. Returns the deferred frame before it.
  [[nodiscard]] std::optional<DeferredFrame> defer(DeferredFrame frame);
  [[nodiscard]] std::optional<DeferredFrame> take_deferred() {
    return std::exchange(deferred_, std::nullopt);
  }

  [[nodiscard]] bool has_frame() const { return newest_ || deferred_; }

 private:
  std::vector<StickyEvent> events_;
  FrameRef newest_;
  std::optional<DeferredFrame> deferred_;
};

}  // namespace cudaipc
