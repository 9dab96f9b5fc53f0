#include "draw/box_drawer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "cuda/driver.hpp"
#include "draw/font.hpp"
#include "preprocess/source.hpp"

namespace cudaipc {
namespace {

constexpr char kPtx[] =
#include "draw/box_kernel.ptx.inc"
    ;

using Rgb = std::array<float, 3>;

// All are light enough for black text, which comes last.
constexpr std::array<Rgb, DrawJob::kColours + 1> kPalette{{{64, 255, 64},
                                                           {255, 224, 32},
                                                           {32, 224, 255},
                                                           {255, 128, 255},
                                                           {255, 160, 48},
                                                           {160, 176, 255},
                                                           {255, 128, 128},
                                                           {128, 255, 208},
                                                           {0, 0, 0}}};

// The inverse of what a transform does with a source's samples.
void encode_colour(Rgb rgb, const SourceJob& source, const Components& components, bool is_grey,
                   uint32_t (&samples)[3]) {
  const ColourMatrix& matrix = source.colour;
  for (float& channel : rgb) channel /= 255;
  if (is_grey) rgb.fill(0.299F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2]);
  const auto level = [&](float unit) { return (unit - matrix.offset) / matrix.scale; };
  Rgb stored{level(rgb[0]), level(rgb[1]), level(rgb[2])};
  if (components.is_yuv) {
    const float blue = matrix.green_u / matrix.blue_u;
    const float red = matrix.green_v / matrix.red_v;
    const float luma = (rgb[1] - blue * rgb[2] - red * rgb[0]) / (1 - blue - red);
    stored = {level(luma), matrix.chroma_zero + (rgb[2] - luma) / matrix.blue_u,
              matrix.chroma_zero + (rgb[0] - luma) / matrix.red_v};
  }
  const auto unit = static_cast<float>(1U << components.shift);
  const auto largest = static_cast<float>((1U << components.depth) - 1);
  for (size_t i = 0; i < 3; ++i) {
    samples[i] = std::lround(std::clamp(stored[i] / unit, 0.0F, largest)) << components.shift;
  }
  if (source.packing != Packing::Fields10) return;
  constexpr uint32_t kOpaque = 3U << 30;
  samples[0] = kOpaque | samples[0] << source.red_shift | samples[1] << 10 |
               samples[2] << (20 - source.red_shift);
}

void describe_picture(DrawJob& job, const VideoFormat& format, const Picture& picture) {
  const SourceJob source = describe_source(format, picture);
  const PixelFormat& pixels = format.pixels();
  const PlaneShape& others = pixels.planes[pixels.components.plane[1]];
  CanvasJob& canvas = job.canvas;
  for (size_t i = 0; i < 3; ++i) {
    canvas.address[i] = source.address[i];
    canvas.row_stride[i] = source.row_stride[i];
    canvas.step[i] = i == 0 ? source.first_step : source.others_step;
  }
  canvas.components = source.address[0] == source.address[1] ? 1 : 3;
  canvas.sample_bytes = pixels.planes[0].sample_bytes;
  canvas.x_shift = others.paired ? 1 : others.x_shift;
  canvas.y_shift = others.y_shift;
  const bool is_grey = canvas.components == 1 && source.packing != Packing::Fields10;
  for (size_t i = 0; i < kPalette.size(); ++i) {
    encode_colour(kPalette[i], source, pixels.components, is_grey, job.colours[i]);
  }
  // Text stays legible when the picture is shown whole. Two pixels always include a chroma sample.
  job.scale = std::max((std::min(format.width(), format.height()) + 180) / 450, 1U);
  job.thickness = job.scale + 1;
  job.font = label_font();
}

PixelArea clipped(const VideoFormat& format, int64_t x, int64_t y, int64_t width, int64_t height) {
  const auto within = [](int64_t place, int64_t size) {
    return static_cast<uint16_t>(std::clamp<int64_t>(place, 0, size));
  };
  return {within(x, format.width()), within(y, format.height()), within(x + width, format.width()),
          within(y + height, format.height())};
}

constexpr size_t kMostGlyphs = kMaxLabelCharacters + sizeof " 100%";

// Writes "person 87%", and returns its length.
size_t write_label(const Box& box, std::span<uint8_t, kMostGlyphs> glyphs) {
  const size_t count = write_glyphs(box.label, glyphs.first(kMaxLabelCharacters));
  if (!box.confidence || !(*box.confidence >= 0 && *box.confidence <= 1)) return count;
  std::array<char, sizeof " 100%"> share{' '};
  char* end = std::to_chars(&share[1], &share.back(), std::lround(100 * *box.confidence)).ptr;
  *end++ = '%';
  return count + write_glyphs({&share[count > 0 ? 0 : 1], end}, glyphs.subspan(count));
}

// The same on every machine, unlike std::hash.
uint8_t colour_for(std::string_view label) {
  uint32_t hash = 0;
  for (const unsigned char byte : label.substr(0, kMaxLabelCharacters)) {
    hash = (hash * 31 + byte) % 251;
  }
  return hash % DrawJob::kColours;
}

// Above the box's left corner, and moved as far as it must be to lie in the picture.
PixelArea place_label(const DrawJob& job, const VideoFormat& format, const PixelArea& outline,
                      size_t glyphs) {
  if (glyphs == 0) return {outline.left, outline.top, outline.left, outline.top};
  const auto width = static_cast<int64_t>((glyphs * Font::kAdvance + 1) * job.scale);
  const int64_t height = int64_t{DrawJob::kLabelRows} * job.scale;
  const int64_t x = std::min<int64_t>(outline.left, format.width() - width);
  return clipped(format, std::max<int64_t>(x, 0), std::max<int64_t>(outline.top - height, 0), width,
                 height);
}

// Finds the areas that may overlap another, by the bands of columns and of rows that they touch.
// Comparing every pair would take longer than the kernel does. It is a local of one call.
class OverlapIndex {
 public:
  explicit OverlapIndex(uint32_t longest_side)
      : shift_(std::bit_width((longest_side - 1) / kBands)) {}

  void add(uint32_t number, const PixelArea& area) {
    for (uint64_t& band : bands(columns_, area.left, area.right)) band |= uint64_t{1} << number;
    for (uint64_t& band : bands(rows_, area.top, area.bottom)) band |= uint64_t{1} << number;
  }

  uint64_t find(const PixelArea& area) {
    uint64_t across = 0;
    uint64_t down = 0;
    for (const uint64_t band : bands(columns_, area.left, area.right)) across |= band;
    for (const uint64_t band : bands(rows_, area.top, area.bottom)) down |= band;
    return across & down;
  }

 private:
  static constexpr uint32_t kBands = 64;
  using Bands = std::array<uint64_t, kBands>;

  std::span<uint64_t> bands(Bands& all, uint32_t begin, uint32_t end) const {
    if (begin == end) return {};
    return {&all[begin >> shift_], &all[(end - 1) >> shift_] + 1};
  }

  uint32_t shift_;
  Bands columns_{};
  Bands rows_{};
};

void find_overlaps(DrawJob& job, const VideoFormat& format) {
  OverlapIndex labels(std::max(format.width(), format.height()));
  OverlapIndex outlines = labels;
  for (uint32_t i = 0; i < job.box_count; ++i) {
    labels.add(i, job.boxes[i].label);
    outlines.add(i, job.boxes[i].outline);
  }
  for (uint32_t i = 0; i < job.box_count; ++i) {
    BoxJob& box = job.boxes[i];
    box.labels_above = labels.find(box.label) | labels.find(box.outline);
    box.outlines_above = outlines.find(box.outline) & boxes_after(i);
  }
}

template <typename Sample>
void draw_on_cpu(const DrawJob& job) {
  const auto draw_part = [&](const BoxJob& box, uint32_t part) {
    const PixelArea area = part_of(job, box, part);
    for (uint32_t y = area.top; y < area.bottom; ++y) {
      for (uint32_t x = area.left; x < area.right; ++x) {
        draw_pixel(job, x, y, box.colour, part == BoxJob::kLabelPart && is_text(job, box, x, y),
                   [](uint64_t address, uint32_t sample) {
                     *reinterpret_cast<Sample*>(address) = static_cast<Sample>(sample);
                   });
      }
    }
  };
  const std::span boxes(job.boxes, job.box_count);
  for (const BoxJob& box : boxes) {
    for (uint32_t side = 0; side < BoxJob::kLabelPart; ++side) draw_part(box, side);
  }
  for (const BoxJob& box : boxes) draw_part(box, BoxJob::kLabelPart);
}

void run(DrawJob& job, const VideoFormat& format, Gpu* gpu, CUstream stream) {
  if (job.box_count == 0) return;
  if (gpu == nullptr) {
    if (job.canvas.sample_bytes == 1) return draw_on_cpu<uint8_t>(job);
    return job.canvas.sample_bytes == 2 ? draw_on_cpu<uint16_t>(job) : draw_on_cpu<uint32_t>(job);
  }
  find_overlaps(job, format);
  const Gpu::Scope scope(*gpu);
  void* parameter = &job;
  check_cuda(driver().cuLaunchKernel(gpu->kernel(kPtx, "cudaipc_draw_boxes"),
                                     DrawJob::kBlocksInPart * BoxJob::kParts, job.box_count, 1,
                                     DrawJob::kThreads, 1, 1, 0, stream, &parameter, nullptr),
             "cuLaunchKernel");
}

}  // namespace

void draw_boxes(const VideoFormat& format, const Picture& picture, std::span<const Box> boxes,
                Gpu* gpu, CUstream stream) {
  if (!picture.on_gpu) gpu = nullptr;
  DrawJob job{};
  describe_picture(job, format, picture);
  size_t glyph_count = 0;
  for (const Box& box : boxes) {
    const PixelArea outline = clipped(format, box.x, box.y, box.width, box.height);
    if (outline.left >= outline.right || outline.top >= outline.bottom) continue;
    if (job.box_count == DrawJob::kMaxBoxes || glyph_count + kMostGlyphs > DrawJob::kMaxGlyphs) {
      run(job, format, gpu, stream);
      glyph_count = job.box_count = 0;
    }
    const size_t length =
        write_label(box, std::span(job.glyphs).subspan(glyph_count).first<kMostGlyphs>());
    job.boxes[job.box_count++] = {
        outline, place_label(job, format, outline, length), 0,
        0,       static_cast<uint16_t>(glyph_count),        colour_for(box.label)};
    glyph_count += length;
  }
  run(job, format, gpu, stream);
}

}  // namespace cudaipc
