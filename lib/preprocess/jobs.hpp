// A transform, reduced to the numbers that the per-pixel code needs. The CPU and the kernels read
// the same structs. After a change, run ./run kernels.
#pragma once

#include <cstdint>

namespace cudaipc {

// Positions are fixed-point numbers, so that every device picks the same pixels at any size.
inline constexpr int32_t kPositionBits = 32;
inline constexpr int64_t kOnePixel = int64_t{1} << kPositionBits;

// How one direction of the output lies over the source, where pixel i is centred on position i.
struct Axis {
  int64_t origin;  // The position of output 0.
  int64_t step;    // From one output to the next; always positive.
  int32_t first;   // This and `last` are the source pixels that may be read.
  int32_t last;
  int32_t begin;  // The outputs before `begin`, and from `end` on, are padding.
  int32_t end;
  int32_t size;              // Of the output.
  int32_t byte_stride;       // From one output to the next; negative where the picture is mirrored.
  float distance_scale = 1;  // From source pixels to the filter's own units.
};

// How a source's samples are loaded. The kernels have a path for each. Those before Full8 have
// chroma of half the width.
enum class Packing : uint32_t {
  Nv12,  // Aligned, with pairs of U and V.
  P010,  // The same with 16 bits.
  Subsampled8,
  Subsampled16,
  Full8,
  Full16,
  Fields10,  // Three fields of 10 bits in a word.
};

// From a source's samples to RGB from 0 to 1.
struct ColourMatrix {
  float scale;  // This and `offset` apply to Y, or to each of R, G and B.
  float offset;
  float chroma_zero;
  float red_v;  // 0 for a source that is RGB already.
  float green_u;
  float green_v;
  float blue_u;
};

// The components are Y, U and V, or R, G and B.
struct SourceJob {
  uint64_t address[3];
  uint32_t row_stride[3];
  uint32_t first_step;   // Bytes from one sample of the first component to the next.
  uint32_t others_step;  // The same for the other two.
  Packing packing;
  uint32_t red_shift;  // Fields10 only.
  // Luma column x lies at (2 * x - chroma_left) / 4 among the chroma columns, and row y at
  // (chroma_row_step * y - chroma_top) / 4 among the chroma rows.
  int32_t chroma_left;
  int32_t chroma_top;
  int32_t chroma_row_step;
  int32_t last_chroma_column;
  int32_t last_chroma_row;
  ColourMatrix colour;
};

// The order in which a picture is filtered, in the source's directions.
enum class Passes : uint32_t {
  None,  // Each output is the source pixel at or before its position.
  DownAcross,
  DownClipAcross,
  AcrossClipDown,
};

// One picture of the output. Its axes follow the source's, and their strides turn it.
struct alignas(16) RowJob {
  Axis x;
  Axis y;
  uint64_t to;  // The first channel of output (0, 0).
  SourceJob source;
  Passes passes;
  int32_t tile_width;  // Outputs that a block makes in a line.
};

// A symmetric filter of radius 1 or 2. Its weight at distance d is a cubic in d up to 1, and then
// outer * e * (1 - e)^2, where e is d - 1.
struct FilterJob {
  float cubic;
  float square;
  float linear;
  float outer;
  int32_t radius;
  // If set, the filter widens when it shrinks a picture, and taps beyond an edge are left out.
  // Otherwise they repeat the edge.
  int32_t antialias;
};

enum class SampleType : uint32_t { Float32, Float16, BFloat16, UInt8 };

// What all pictures of the output share. The arrays are in the order R, G, B and alpha.
struct OutputJob {
  RowJob only_row;  // A batch of one brings it along, which spares the GPU an upload.
  uint64_t rows;    // Unless this is 0, the kernels find their RowJobs here.
  SampleType type;
  int32_t channels;  // 1 is grey, and a fourth is opaque alpha.
  int32_t channel_offset[4];
  float scale[3];
  float bias[3];
  float pad[3];  // From 0 to 1.
  FilterJob filter;
  int32_t tile_height;  // Lines that a block makes.
};

// The shapes of the kernels' blocks. The grid is (tiles in a picture, pictures).
struct SampleBlock {
  static constexpr int32_t kThreads = 128;
  static constexpr int32_t kWidth = 64;
  static constexpr int32_t kLinesPerThread = 8;
  static constexpr int32_t kHeight = kThreads / kWidth * kLinesPerThread;
};

struct FilterBlock {
  static constexpr int32_t kThreads = 128;
  static constexpr int32_t kColumnsPerThread = 4;
  static constexpr int32_t kColumns = kThreads * kColumnsPerThread;  // Of the source, at a time.
  static constexpr int32_t kLinesAtOnce = 4;
  static constexpr int32_t kMaxHeight = 32;
  static constexpr int32_t kResidentBlocks = 4;  // On one multiprocessor, as its registers allow.
};

// It has a FilterBlock's threads and columns. These are the sizes of its tables.
struct ShrinkBlock {
  static constexpr int32_t kMaxWidth = 256;
  static constexpr int32_t kMaxHeight = 64;
  static constexpr int32_t kMaxRows = 384;  // Of the source.
  static constexpr int32_t kMaxStripWeights = 768;
};

// It has a FilterBlock's threads.
struct AcrossBlock {
  static constexpr int32_t kColumns = 64;  // Of the source.
  // The most source rows that a tile has, and the most outputs each way.
  static constexpr int32_t kSide = 32;
  static constexpr int32_t kResidentBlocks = 6;  // As its shared memory allows.
};

}  // namespace cudaipc
