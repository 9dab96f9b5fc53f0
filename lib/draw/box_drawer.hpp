#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/export.hpp"
#include "memory/picture.hpp"

namespace cudaipc {

// A box in a picture's pixels. It is a plain value, and its caller keeps the label.
struct Box {
  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 0;
  int64_t height = 0;
  std::string_view label;  // It also picks the colour.
  std::optional<float> confidence;
};

inline constexpr size_t kMaxLabelCharacters = 40;

// Draws outlines and labels into `picture`, clipped to it. On a GPU the work is only queued on
// `stream` of `gpu`. Throws Errc::InvalidArgument for a picture whose colours are unknown.
CUDAIPC_EXPORT void draw_boxes(const VideoFormat& format, const Picture& picture,
                               std::span<const Box> boxes, Gpu* gpu, CUstream stream);

}  // namespace cudaipc
