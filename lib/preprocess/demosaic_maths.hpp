// Bilinear demosaicing, for the CPU and the kernel. After a change, run ./run kernels.
#pragma once

#include <cstdint>

namespace cudaipc {

// Makes a Bayer picture into planes of red, green and blue, with 16 bits and no padding. The grid
// is (blocks in a row, rows).
struct DemosaicJob {
  static constexpr int32_t kThreads = 256;

  uint64_t from;
  uint64_t to;
  uint32_t stride;
  uint32_t sample_bytes;
  int32_t width;  // This and `height` are at least 2.
  int32_t height;
  int32_t red_column;  // This and `red_row` are 0 or 1.
  int32_t red_row;
  // Each output is four times the mean of its samples, divided by 2 to this power so that it fits.
  uint32_t shift;
};

struct DemosaicedPixel {
  uint16_t colour[3];
};

// `sample(x, y)` reads the picture, which is mirrored at its edges. That keeps the pattern.
template <typename Sample>
inline DemosaicedPixel demosaic_pixel(const DemosaicJob& job, int32_t x, int32_t y,
                                      const Sample& sample) {
  const int32_t left = x > 0 ? x - 1 : 1;
  const int32_t right = x + 1 < job.width ? x + 1 : x - 1;
  const int32_t up = y > 0 ? y - 1 : 1;
  const int32_t down = y + 1 < job.height ? y + 1 : y - 1;
  const uint32_t own = 4 * sample(x, y);
  const uint32_t across = sample(left, y) + sample(right, y);
  const uint32_t upright = sample(x, up) + sample(x, down);
  const bool row_has_red = (y & 1) == job.red_row;
  const bool is_green = row_has_red != ((x & 1) == job.red_column);
  // Each row has green and one more colour, and lacks the third.
  const uint32_t green = is_green ? own : across + upright;
  const uint32_t present = is_green ? 2 * across : own;
  const uint32_t lacking =
      is_green ? 2 * upright
               : sample(left, up) + sample(right, up) + sample(left, down) + sample(right, down);
  const auto narrow = [&](uint32_t sum) {
    return static_cast<uint16_t>((sum + (1U << job.shift >> 1)) >> job.shift);
  };
  return {{narrow(row_has_red ? present : lacking), narrow(green),
           narrow(row_has_red ? lacking : present)}};
}

}  // namespace cudaipc
