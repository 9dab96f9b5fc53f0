#pragma once

#include <cstdint>
#include <string_view>

#include "base/export.hpp"
#include "cudaipc.h"

namespace cudaipc {

// The channels of an output pixel, and where each lies among them.
struct OutputFormat {
  const char* name;
  uint32_t channels;
  uint32_t place_of[4];  // Red or grey, green, blue and alpha.
  bool is_planar = false;
};

// What a transform does. It is a plain value, and always a valid one.
class CUDAIPC_EXPORT TransformOptions {
 public:
  // Both throw Errc::InvalidArgument.
  explicit TransformOptions(const cudaipc_transform_options& given);
  // Only turns a frame into one of another pixel format.
  static TransformOptions for_conversion(std::string_view pixel_format);
  static bool converts_to(std::string_view pixel_format);

  const cudaipc_transform_options* operator->() const { return &given_; }
  [[nodiscard]] const OutputFormat& format() const { return *format_; }
  [[nodiscard]] uint32_t sample_bytes() const;

 private:
  cudaipc_transform_options given_;
  const OutputFormat* format_;
};

// Throws Errc::InvalidArgument unless `degrees` is a number of quarter turns.
void check_rotation(int degrees);

}  // namespace cudaipc
