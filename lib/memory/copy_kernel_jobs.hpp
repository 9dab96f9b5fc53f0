#pragma once

#include <cstdint>

// The parameters of the kernels in copy_kernels.cu. After a change, run ./run kernels.
namespace cudaipc {

inline constexpr uint32_t kThreadsPerBlock = 256;

// Copies frames into one array. A unit is the 1, 4 or 16 bytes that a thread moves at once.
// The grid is (blocks in a frame, frames).
struct GatherJob {
  static constexpr uint32_t kMaxFrames = 64;
  static constexpr uint32_t kUnitsPerThread = 4;
  static constexpr uint32_t kUnitsPerBlock = kUnitsPerThread * kThreadsPerBlock;

  uint64_t to;
  uint32_t row_units;
  uint32_t frame_units;
  uint64_t from[kMaxFrames];
  uint32_t stride[kMaxFrames];
};

// Copies a plane that has any strides into rows. The grid is (blocks in a row, rows).
struct PackJob {
  uint64_t from;
  int64_t row_stride;
  int64_t column_stride;
  int64_t channel_stride;
  uint64_t to;
  uint32_t to_stride;
  uint32_t row_bytes;
  uint32_t channels;
  uint32_t sample_bytes;
};

// Copies a tensor that has any strides into a dense one, in units of 1, 2, 4 or 8 bytes. The
// innermost dimension comes first, and the unused ones have the size 1. The grid is (blocks, 1).
struct PackTensorJob {
  static constexpr uint32_t kDimensions = 9;  // One more than a tensor has, to split its elements.

  uint64_t from;
  uint64_t to;
  int64_t stride[kDimensions];
  uint32_t size[kDimensions];
  uint32_t units;
  uint32_t unit_bytes;
};

}  // namespace cudaipc
