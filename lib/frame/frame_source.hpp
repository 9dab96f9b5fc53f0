#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <variant>

#include "base/error.hpp"
#include "base/export.hpp"
#include "frame/frame.hpp"

namespace cudaipc {

// The frame that was asked for, or why that one frame cannot be had.
using FrameResult = std::variant<Frame, Error>;

// Several frames that are on their way from a FrameSource. Whoever made the request owns it, and
// uses it on the source's thread. Destroying it cancels the rest. It must not outlive its source.
class FrameRequest {
 public:
  FrameRequest() = default;
  FrameRequest(const FrameRequest&) = delete;
  FrameRequest& operator=(const FrameRequest&) = delete;
  virtual ~FrameRequest() = default;

  // The result for the index at `position` in the request, or nothing while it is on its way.
  // Positions may be taken in any order, each until it has given a result. It never waits for a
  // peer or a decoder, but may map memory. Throws once the whole source has failed.
  virtual std::optional<FrameResult> take(size_t position) = 0;
};

// Frames by index: a producer's history, or a store in another process. Batching and serving know
// only this interface, and tests/unit/frame/frame_source_contract.hpp holds what it promises.
//
// No method waits. A caller that has to wait sets a listener, and looks again when that is called.
// One thread at a time uses a source and its requests.
class CUDAIPC_EXPORT FrameSource {
 public:
  // The frames from `first` up to `count` exist now. Once `finished`, `count` is the length.
  struct Range {
    uint64_t first = 0;
    uint64_t count = 0;
    bool finished = false;
  };

  FrameSource() = default;
  FrameSource(const FrameSource&) = delete;
  FrameSource& operator=(const FrameSource&) = delete;
  virtual ~FrameSource() = default;

  // These two give what is known so far, and throw once the whole source has failed. The format is
  // null until there has been one. It may change within a stream, so each frame has its own too.
  virtual FormatRef format() = 0;
  virtual Range range() = 0;

  // Whether every index will always give the same memory, which is never written again.
  [[nodiscard]] virtual bool keeps_every_frame() const = 0;

  // Asks for frames in any order, with repeats. One that does not exist yet is awaited. One that
  // was evicted or lies past the end gives Errc::NoSuchFrame, and the others are not affected.
  virtual std::unique_ptr<FrameRequest> request(std::span<const uint64_t> indices) = 0;

  // `listener` is called after a change to what format(), range() or a request last gave. That
  // happens on any thread and under the source's lock, so it must only wake the source's user.
  virtual void set_listener(std::function<void()> listener) = 0;
};

// The error for an index that lies before `range`, or past its end. `source` is a name in quotes.
Error no_such_frame(uint64_t index, const FrameSource::Range& range, const std::string& source);

}  // namespace cudaipc
