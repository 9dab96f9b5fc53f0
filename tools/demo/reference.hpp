#pragma once

#include <gst/video/video.h>

#include <array>
#include <vector>

// What the demo's model must be given, worked out slowly on the CPU. It shares no code with the
// library: GStreamer reads the samples and says what they mean, and the rest is textbook maths.
namespace cudaipc::demo {

// The model takes a letterboxed square of planar RGB, normalised as for ImageNet.
inline constexpr int kInputSide = 224;
inline constexpr std::array<float, 3> kInputMean{0.485F, 0.456F, 0.406F};
inline constexpr std::array<float, 3> kInputStd{0.229F, 0.224F, 0.225F};
inline constexpr float kInputPad = 114;

// `frame` is mapped in host memory.
std::vector<float> reference_input(const GstVideoFrame& frame);

// Whether every value is within a quarter of an 8-bit level of the reference's.
bool matches_reference(const std::vector<float>& input, const std::vector<float>& reference);

}  // namespace cudaipc::demo
