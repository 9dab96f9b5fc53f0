#pragma once

#include <memory>
#include <optional>

#include "base/export.hpp"
#include "format/frame_info.hpp"
#include "format/stream_format.hpp"

namespace cudaipc {

class Slot;

// A complete frame in this process's shared memory. The history and the consumers' queues share
// it, and its slot is not reused while any of them does. It never changes once it is shared.
struct PublishedFrame {
  std::shared_ptr<Slot> slot;  // Null in a stream of empty frames.
  Layout layout;
  FrameInfo info;
  FormatRef format;

  // The metas in the form that a consumer reads. Call it under the publisher's lock.
  [[nodiscard]] CUDAIPC_EXPORT const Bytes& metas_for(bool reads_binary_metas) const;

  // Only metas_for() uses these. The text is made once, for the first consumer that needs it.
  mutable bool metas_converted = false;
  mutable std::optional<Bytes> text_metas = std::nullopt;  // Nothing if they are text already.
};

using FrameRef = std::shared_ptr<const PublishedFrame>;

}  // namespace cudaipc
