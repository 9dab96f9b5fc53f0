// Boxes and labels, reduced to what the per-pixel code needs. The CPU and the kernel read the same
// structs. After a change, run ./run kernels.
#pragma once

#include <cstdint>

namespace cudaipc {

struct Font {
  static constexpr uint32_t kGlyphs = 96;
  static constexpr uint32_t kColumns = 5;
  static constexpr uint32_t kRows = 8;
  static constexpr uint32_t kAdvance = kColumns + 1;

  uint8_t columns[kGlyphs][kColumns];  // The lowest bit is the top row.
};

// It lies within the picture, and leaves out `right` and `bottom`.
struct alignas(8) PixelArea {
  uint16_t left;
  uint16_t top;
  uint16_t right;
  uint16_t bottom;

  bool contains(uint32_t x, uint32_t y) const {
    return x >= left && x < right && y >= top && y < bottom;
  }
};

struct BoxJob {
  static constexpr uint32_t kLabelPart = 4;  // The parts before it are the sides.
  static constexpr uint32_t kParts = 5;

  PixelArea outline;
  PixelArea label;
  // These have a bit for each box of the job whose label, or whose outline, may lie over this box.
  uint64_t labels_above;
  uint64_t outlines_above;
  uint16_t first_glyph;
  uint8_t colour;
};

// Where a picture's components lie, as in a SourceJob.
struct CanvasJob {
  uint64_t address[3];
  uint32_t row_stride[3];
  uint32_t step[3];
  uint32_t components;    // 1 for grey, and where three share a word.
  uint32_t sample_bytes;  // 1, 2 or 4.
  uint32_t x_shift;       // This and `y_shift` are the subsampling of all but the first.
  uint32_t y_shift;
};

// One launch. All labels lie above all outlines, and otherwise a later box above an earlier one.
// The grid is (kBlocksInPart * BoxJob::kParts, boxes).
struct DrawJob {
  static constexpr uint32_t kThreads = 256;
  static constexpr uint32_t kBlocksInPart = 4;
  static constexpr uint32_t kMaxBoxes = 64;
  static constexpr uint32_t kMaxGlyphs = 768;
  static constexpr uint32_t kColours = 8;
  static constexpr uint32_t kLabelRows = Font::kRows + 2;

  CanvasJob canvas;
  uint32_t thickness;
  uint32_t scale;                     // Pixels in each direction for one dot of a glyph.
  uint32_t colours[kColours + 1][3];  // As samples. The last is that of the text.
  uint32_t box_count;
  BoxJob boxes[kMaxBoxes];
  uint8_t glyphs[kMaxGlyphs];
  Font font;
};

static_assert(sizeof(DrawJob) <= 4096, "A kernel's parameters may take 4 KiB");

inline uint64_t boxes_after(uint32_t box) {
  return ~uint64_t{1} << box;
}

// The sides of a thin box overlap, which does no harm.
inline PixelArea part_of(const DrawJob& job, const BoxJob& box, uint32_t part) {
  if (part == BoxJob::kLabelPart) return box.label;
  PixelArea side = box.outline;
  const auto thickness = static_cast<int32_t>(job.thickness);
  if (part < 2 && side.bottom - side.top > thickness) {
    if (part == 0) side.bottom = side.top + thickness;
    if (part == 1) side.top = side.bottom - thickness;
  } else if (part >= 2 && side.right - side.left > thickness) {
    if (part == 2) side.right = side.left + thickness;
    if (part == 3) side.left = side.right - thickness;
  }
  return side;
}

// For a pixel of the label, which has a margin of one dot.
inline bool is_text(const DrawJob& job, const BoxJob& box, uint32_t x, uint32_t y) {
  const uint32_t dot = (x - box.label.left) / job.scale;
  const uint32_t row = (y - box.label.top) / job.scale - 1;
  const uint32_t column = dot % Font::kAdvance;
  if (column == 0 || row >= Font::kRows) return false;
  const uint32_t glyph = job.glyphs[box.first_glyph + dot / Font::kAdvance];
  return (job.font.columns[glyph][column - 1] >> row & 1) != 0;
}

// `write(address, sample)` stores one sample.
template <typename Write>
inline void draw_pixel(const DrawJob& job, uint32_t x, uint32_t y, uint32_t colour, bool as_text,
                       const Write& write) {
  const CanvasJob& canvas = job.canvas;
  write(canvas.address[0] + uint64_t{y} * canvas.row_stride[0] + x * canvas.step[0],
        job.colours[as_text ? DrawJob::kColours : colour][0]);
  if (canvas.components == 1 || (x & canvas.x_shift) != 0 || (y & canvas.y_shift) != 0) return;
  // Chroma that is shared with the text's neighbours stays the label's.
  if (as_text && canvas.x_shift == 0) colour = DrawJob::kColours;
  for (uint32_t i = 1; i < 3; ++i) {
    write(canvas.address[i] + uint64_t{y >> canvas.y_shift} * canvas.row_stride[i] +
              (x >> canvas.x_shift) * canvas.step[i],
          job.colours[colour][i]);
  }
}

}  // namespace cudaipc
