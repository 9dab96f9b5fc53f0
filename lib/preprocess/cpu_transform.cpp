#include "preprocess/cpu_transform.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <future>
#include <vector>

#include "base/cpus.hpp"
#include "base/round.hpp"
#include "preprocess/cpu_rows.hpp"
#include "preprocess/pixel_maths.hpp"

namespace cudaipc {
namespace {

constexpr size_t kSlack = LineSteps::kSlack;

// Makes bands of pictures. One thread owns it, and keeps it so that its memory is used again.
class BandMaker {
 public:
  explicit BandMaker(const OutputJob& output)
      : output_(output),
        sample_bytes_(output.type == SampleType::Float32 ? 4
                      : output.type == SampleType::UInt8 ? 1
                                                         : 2),
        channel_step_(std::abs(output.channel_offset[1] - output.channel_offset[0])) {}

  void make(const RowJob& row, int32_t top, int32_t bottom) {
    if (row_ != &row) start(row);
    for (int32_t y = top; y < bottom; ++y) {
      if (y < row.y.begin || y >= row.y.end) {
        write(padding_, y);
        continue;
      }
      Line to = resized_[0];
      for (float*& component : to.component) component += offset_;
      resize(y, to);
      pad(offset_ + count_, std::min<size_t>(offset_ + count_ + kSlack, row.x.size));
      pack(packed_);
      write(packed_, y);
    }
  }

 private:
  [[nodiscard]] Taps taps_at(const Axis& axis, int32_t output) const {
    if (row_->passes != Passes::None) return taps_of(output_.filter, axis, output);
    const int32_t pixel = pixel_at_or_before(position_of(axis, output));
    return {pixel, pixel, 0};
  }

  // Calls use(tap, pixel, weight) for each tap, with weights that add up to 1.
  template <typename Use>
  void for_each_tap(const Axis& axis, int32_t output, const Use& use) const {
    const Taps taps = taps_at(axis, output);
    const float scale = axis.distance_scale;
    const auto weight = [&](int32_t tap) {
      return weight_at(output_.filter, (taps.first_distance + static_cast<float>(tap)) * scale);
    };
    float sum = 0;
    for (int32_t tap = 0; tap <= taps.last - taps.first; ++tap) sum += weight(tap);
    for (int32_t tap = 0; tap <= taps.last - taps.first; ++tap) {
      use(tap, within(taps.first + tap, axis.first, axis.last), weight(tap) / sum);
    }
  }

  [[nodiscard]] size_t most_taps(const Axis& axis) const {
    int32_t most = 1;
    for (int32_t output = axis.begin; output < axis.end; ++output) {
      const Taps taps = taps_at(axis, output);
      most = std::max(most, taps.last + 1 - taps.first);
    }
    return most;
  }

  void start(const RowJob& row) {
    row_ = &row;
    const Axis& x = row.x;
    is_interleaved_ = output_.channels > 1 && channel_step_ == sample_bytes_;
    line_bytes_ = round_up(x.size + kSlack, kSlack) * sample_bytes_;
    resized_.reset(1, x.size);
    pad(0, x.size);
    pack(padding_);
    if (x.begin == x.end) return;

    const auto in_source = [&](int32_t pixel) { return within(pixel, x.first, x.last); };
    const int32_t left = in_source(taps_at(x, x.begin).first) & ~1;
    // Beyond this many, rows are converted again, which keeps the memory small.
    constexpr size_t kMostRowsKept = 64;
    const size_t rows_kept = std::min(most_taps(row.y), kMostRowsKept);
    const bool is_across_first = row.passes == Passes::AcrossClipDown;
    converter_.reset(row.source, left, in_source(taps_at(x, x.end - 1).last),
                     is_across_first ? 1 : rows_kept);
    if (is_across_first) narrowed_.reset(rows_kept, x.size);
    sum_.reset(1, converter_.count());

    // A mirrored line is made in the order of the output's memory.
    const bool is_mirrored = x.byte_stride < 0;
    count_ = x.end - x.begin;
    offset_ = is_mirrored ? x.size - x.end : x.begin;
    taps_ = most_taps(x);
    stride_ = round_up(count_, kSlack);
    columns_.assign(taps_ * stride_, 0);
    weights_.assign(taps_ * stride_, 0);
    for (int32_t output = x.begin; output < x.end; ++output) {
      const size_t place = is_mirrored ? x.end - 1 - output : output - x.begin;
      for_each_tap(x, output, [&](size_t tap, int32_t column, float weight) {
        columns_[tap * stride_ + place] = column - left;
        weights_[tap * stride_ + place] = weight;
      });
    }
  }

  void filter_across(Line from, Line to) const {
    steps_.filter(from, columns_.data(), weights_.data(), taps_, stride_, count_, to);
  }

  void resize(int32_t y, Line to) {
    const Axis& axis = row_->y;
    if (row_->passes == Passes::AcrossClipDown) {
      return for_each_tap(axis, y, [&](int32_t tap, int32_t row, float weight) {
        const Line narrowed = narrowed_.get(row, [&](Line line) {
          filter_across(converter_.row(row), line);
          steps_.clip(line, count_);
        });
        steps_.add(narrowed, weight, tap == 0, count_, to);
      });
    }
    if (const Taps taps = taps_at(axis, y); taps.first == taps.last) {
      return filter_across(converter_.row(within(taps.first, axis.first, axis.last)), to);
    }
    for_each_tap(axis, y, [&](int32_t tap, int32_t row, float weight) {
      steps_.add(converter_.row(row), weight, tap == 0, converter_.count(), sum_[0]);
    });
    if (row_->passes == Passes::DownClipAcross) steps_.clip(sum_[0], converter_.count());
    filter_across(sum_[0], to);
  }

  void pad(size_t begin, size_t end) {
    for (const size_t i : {0, 1, 2}) {
      std::fill(resized_[0].component[i] + begin, resized_[0].component[i] + end, output_.pad[i]);
    }
  }

  void pack(std::vector<std::byte>& to) {
    to.resize(4 * line_bytes_);
    steps_.pack(output_, is_interleaved_, resized_[0], row_->x.size, line_bytes_, to.data());
  }

  void write(const std::vector<std::byte>& packed, int32_t y) const {
    const Axis& x = row_->x;
    const size_t step = std::abs(x.byte_stride);
    const size_t cell_bytes = sample_bytes_ * (is_interleaved_ ? output_.channels : 1);
    std::byte* const line = at_address(row_->to) + int64_t{y} * row_->y.byte_stride +
                            int64_t{x.size - 1} * std::min(x.byte_stride, 0);
    for (int32_t plane = 0; plane < (is_interleaved_ ? 1 : output_.channels); ++plane) {
      const std::byte* from = &packed[plane * line_bytes_];
      std::byte* to = line + plane * channel_step_;
      if (step == cell_bytes) {
        std::memcpy(to, from, x.size * cell_bytes);
        continue;
      }
      for (int32_t i = 0; i < x.size; ++i) {
        std::memcpy(to + i * step, from + i * cell_bytes, cell_bytes);
      }
    }
  }

  const LineSteps& steps_ = line_steps();
  const OutputJob& output_;
  const size_t sample_bytes_;
  const size_t channel_step_;
  bool is_interleaved_ = false;

  const RowJob* row_ = nullptr;
  RowConverter converter_;
  LineCache sum_;
  LineCache narrowed_;  // Source rows that have been filtered across.
  LineCache resized_;
  size_t offset_ = 0;  // This and `count_` are the part of a line that is not padding.
  size_t count_ = 0;
  size_t taps_ = 0;
  size_t stride_ = 0;
  std::vector<int32_t> columns_;
  std::vector<float> weights_;
  size_t line_bytes_ = 0;
  std::vector<std::byte> packed_;
  std::vector<std::byte> padding_;
};

size_t threads_for(const OutputJob& output, std::span<const RowJob> rows, uint32_t wanted) {
  // Starting a thread costs about as much as a tenth of these pixels.
  constexpr uint64_t kPixelsPerThread = 200'000;
  uint64_t pixels = 0;
  for (const RowJob& row : rows) {
    const uint64_t lines = is_widened(output.filter, row.y) ? row.y.last - row.y.first : row.y.size;
    pixels += lines * std::max(row.x.size, row.x.last - row.x.first);
  }
  const uint64_t most = wanted != 0 ? wanted : usable_cpus();
  return std::clamp<uint64_t>(pixels / kPixelsPerThread, 1, most);
}

}  // namespace

void transform_on_cpu(const OutputJob& output, std::span<const RowJob> rows, uint32_t threads) {
  const size_t workers = threads_for(output, rows, threads);
  // Several bands for each worker even out pictures that are partly padding.
  const size_t bands = workers == 1 ? 1 : (4 * workers + rows.size() - 1) / rows.size();
  std::atomic<size_t> next{0};
  const auto work = [&] {
    BandMaker maker(output);
    for (size_t task = next++; task < rows.size() * bands; task = next++) {
      const RowJob& row = rows[task / bands];
      const auto top_of = [&](size_t band) {
        return static_cast<int32_t>(row.y.size * band / bands);
      };
      maker.make(row, top_of(task % bands), top_of(task % bands + 1));
    }
  };
  // Threads last for one call, so that none idles and a fork loses none. With this policy, work for
  // which no thread can be started runs on the caller's.
  std::vector<std::future<void>> others;
  for (size_t worker = 1; worker < workers; ++worker) {
    others.push_back(std::async(std::launch::async | std::launch::deferred, work));
  }
  work();
  for (std::future<void>& other : others) other.get();
}

}  // namespace cudaipc
