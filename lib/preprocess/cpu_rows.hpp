// A source's rows as RGB, for the transform on the CPU.
#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/round.hpp"
#include "preprocess/cpu_lines.hpp"
#include "preprocess/pixel_maths.hpp"

namespace cudaipc {

inline std::byte* at_address(uint64_t address) {
  return reinterpret_cast<std::byte*>(address);
}

// Lines that are kept by their number, each in the place that its number picks. One thread owns it.
class LineCache {
 public:
  void reset(size_t lines, size_t width) {
    stride_ = round_up(width + 2 * LineSteps::kSlack, LineSteps::kSlack);
    floats_.resize(lines * 3 * stride_);
    numbers_.assign(lines, -1);
  }

  // Calls fill(line) unless the line is there already.
  template <typename Fill>
  Line get(int32_t number, const Fill& fill) {
    const size_t place = number % numbers_.size();
    if (std::exchange(numbers_[place], number) != number) fill((*this)[place]);
    return (*this)[place];
  }

  Line operator[](size_t place) {
    float* first = &floats_[place * 3 * stride_];
    return {{first, first + stride_, first + 2 * stride_}};
  }

 private:
  size_t stride_ = 0;
  std::vector<float> floats_;
  std::vector<int32_t> numbers_;
};

// Turns some columns of a source's rows into RGB. One thread owns it.
class RowConverter {
 public:
  // `left` is even.
  void reset(const SourceJob& source, int32_t left, int32_t right, size_t rows_to_keep) {
    source_ = &source;
    left_ = left;
    count_ = right + 1 - left;
    is_subsampled_ = source.packing < Packing::Full8;
    const bool is_wide = source.packing == Packing::P010 || source.packing == Packing::Full16 ||
                         source.packing == Packing::Subsampled16;
    sample_bytes_ = is_wide ? 2 : 1;
    rows_.reset(rows_to_keep, count_);
    chroma_.reset(2, count_);
  }

  [[nodiscard]] size_t count() const { return count_; }

  Line row(int32_t y) {
    return rows_.get(y, [&](Line line) { convert(y, line); });
  }

 private:
  [[nodiscard]] uint32_t step_of(size_t component) const {
    return component == 0 ? source_->first_step : source_->others_step;
  }

  [[nodiscard]] const std::byte* address(size_t component, uint64_t x, uint64_t y) const {
    return at_address(source_->address[component] + source_->row_stride[component] * y +
                      step_of(component) * x);
  }

  void load(size_t component, int32_t x, int32_t y, size_t count, float* to) {
    steps_.load(address(component, x, y), step_of(component), sample_bytes_, count, scratch_.data(),
                to);
  }

  // The first component is free, and holds each of the others until it has been doubled.
  Line chroma_row(int32_t y) {
    const int32_t row = within(y, 0, source_->last_chroma_row);
    return chroma_.get(row, [&](Line line) {
      const auto cells = static_cast<int32_t>((count_ + 1) / 2);
      const int32_t before = left_ / 2 - 1;
      const int32_t first = std::max(before, 0);
      const int32_t last = std::min(before + cells + 1, source_->last_chroma_column);
      float* const samples = line.component[0];
      for (const size_t component : {1, 2}) {
        load(component, first, row, last + 1 - first, samples + (first - before));
        samples[0] = samples[first - before];
        samples[cells + 1] = samples[last - before];
        steps_.double_chroma(*source_, samples + 1, cells, line.component[component]);
      }
    });
  }

  void convert(int32_t y, Line line) {
    if (is_subsampled_) {
      load(0, left_, y, count_, line.component[0]);
      const ChromaTap down = chroma_row_of(*source_, y);
      const Line upper = chroma_row(down.first);
      const Line lower = down.second_weight > 0 ? chroma_row(down.first + 1) : upper;
      return steps_.to_rgb(source_->colour, upper, lower, down.second_weight, count_, line);
    }
    if (source_->packing == Packing::Fields10) {
      steps_.load_fields(address(0, left_, y), source_->red_shift, count_, scratch_.data(), line);
    } else {
      for (const size_t i : {0, 1, 2}) load(i, left_, y, count_, line.component[i]);
    }
    steps_.to_rgb(source_->colour, line, line, 0, count_, line);
  }

  const LineSteps& steps_ = line_steps();
  const SourceJob* source_ = nullptr;
  int32_t left_ = 0;
  size_t count_ = 0;
  bool is_subsampled_ = false;
  uint32_t sample_bytes_ = 1;
  LineCache rows_;
  LineCache chroma_;
  std::array<std::byte, 4 * LineSteps::kSlack> scratch_{};
};

}  // namespace cudaipc
