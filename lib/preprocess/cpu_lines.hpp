#pragma once

#include <cstddef>
#include <cstdint>

#include "preprocess/jobs.hpp"

namespace cudaipc {

// Three lines of floats, one for each component.
struct Line {
  float* component[3];
};

// The steps of a transform on the CPU, each over a whole line and in vectors. They may read and
// write up to kSlack elements past the end of any array, but not of a source's row.
struct LineSteps {
  static constexpr size_t kSlack = 64;

  // Loads `count` samples, which lie `step` bytes apart. `scratch` has room for kSlack of them.
  void (*load)(const std::byte* from, uint32_t step, uint32_t sample_bytes, size_t count,
               std::byte* scratch, float* to);
  void (*load_fields)(const std::byte* from, uint32_t red_shift, size_t count, std::byte* scratch,
                      Line to);
  // Gives two outputs for each of `count` samples. from[-1] and from[count] are read too.
  void (*double_chroma)(const SourceJob& source, const float* from, size_t count, float* to);
  // Turns `line` into RGB. Its second and third components are mixed from `upper` and `lower`.
  void (*to_rgb)(const ColourMatrix& matrix, Line upper, Line lower, float lower_weight,
                 size_t count, Line line);
  // sum = weight * line, plus what it held unless `is_first`.
  void (*add)(Line line, float weight, bool is_first, size_t count, Line sum);
  // Output i is the sum over t of weights[t * stride + i] * from[columns[t * stride + i]].
  void (*filter)(Line from, const int32_t* columns, const float* weights, size_t taps,
                 size_t stride, size_t count, Line to);
  // To the range from 0 to 1.
  void (*clip)(Line line, size_t count);
  // Normalises `line`, and writes it as the output has it: pixel by pixel, or else each channel
  // `channel_bytes` after the last.
  void (*pack)(const OutputJob& output, bool is_interleaved, Line line, size_t count,
               size_t channel_bytes, std::byte* to);
};

// For the best instructions that this CPU has.
const LineSteps& line_steps();

}  // namespace cudaipc
