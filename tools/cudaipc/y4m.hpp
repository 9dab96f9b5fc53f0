#pragma once

#include <string>
#include <string_view>

#include "cudaipc/host_frame.hpp"
#include "format/meta_value.hpp"

// YUV4MPEG2: a line of text, and then for each frame the line "FRAME" and planes with no padding.
namespace cudaipc::command {

inline constexpr std::string_view kY4mFrame = "FRAME";
// Y4M states no matrix. Readers take BT.601 up to this many rows, and BT.709 above.
inline constexpr uint32_t kTallestStandardDefinition = 576;

// Frames a second. The numerator is 0 if that is unknown.
MetaValue::Fraction frame_rate_of(const VideoFormat& format);

// What the header line, without its newline, describes. `colorimetry` is GStreamer's text, or empty
// for what the header implies. Throws with the remedy.
VideoFormat parse_y4m_header(std::string_view line, const std::string& colorimetry);

// The header line, with its newline, for frames that y4m_frame() makes from that format.
std::string y4m_header(const VideoFormat& format, MetaValue::Fraction rate);

// How a pixel format is written.
struct Y4mSampling {
  // YUV and grey keep their samples. Anything else becomes 8-bit YUV 4:4:4.
  enum class Kind : uint8_t { Yuv, Grey, Converted };

  explicit Y4mSampling(const PixelFormat& pixels);

  Kind kind = Kind::Converted;
  unsigned x_shift = 0;  // log2 of the chroma's subsampling.
  unsigned y_shift = 0;
  unsigned depth = 8;
};

// The frame's line and its planes.
Bytes y4m_frame(const HostFrame& frame);

}  // namespace cudaipc::command
