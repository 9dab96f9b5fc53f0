#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/export.hpp"
#include "frame/frame_source.hpp"

namespace cudaipc {

// What a reader knows of the video in a store, by which it tells whether a later producer at the
// same address has the same one. It is a plain value.
struct CUDAIPC_EXPORT StoreIdentity {
  uint64_t stream = 0;  // The run of the producer; 0 if none has been seen.
  std::string caps;     // The stream's first.
  std::string content_id;
  // Set only for a finished video. A live camera has none, and may come back as anything.
  std::optional<uint64_t> length;

  // ASCII, for callers to keep; empty if no producer has been seen.
  [[nodiscard]] std::string to_text() const;
  // Throws Errc::InvalidArgument.
  static StoreIdentity from_text(std::string_view text);

  // Whether the frames of `other`, which has come as far as `range`, may be read in place of ours.
  // False while that cannot be told yet. Throws Errc::StreamChanged if they are another video's.
  // `address` is for that error, in quotes.
  [[nodiscard]] bool accepts(const StoreIdentity& other, const FrameSource::Range& range,
                             const std::string& address) const;
};

}  // namespace cudaipc
