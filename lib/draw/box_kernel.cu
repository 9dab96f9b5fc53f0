// The kernel that draws boxes and labels. It touches only their own pixels. After a change, run
// ./run kernels.
#include "cuda/kernel_support.cuh"
#include "draw/box_jobs.hpp"

using namespace cudaipc;
using namespace cudaipc::device;

// Blocks run in any order, so a pixel is written only for the box that lies on top there.
CUDAIPC_INLINE bool is_hidden(const DrawJob& job, uint64_t labels, uint64_t outlines, uint32_t x,
                              uint32_t y) {
  for (; labels != 0; labels &= labels - 1) {
    if (job.boxes[lowest_bit(labels)].label.contains(x, y)) return true;
  }
  for (; outlines != 0; outlines &= outlines - 1) {
    const PixelArea outline = job.boxes[lowest_bit(outlines)].outline;
    if (outline.contains(x, y) &&
        (x < outline.left + job.thickness || x + job.thickness >= outline.right ||
         y < outline.top + job.thickness || y + job.thickness >= outline.bottom)) {
      return true;
    }
  }
  return false;
}

extern "C" __global__ void cudaipc_draw_boxes(const DrawJob job) {
  const BoxJob box = job.boxes[blockIdx.y];
  const uint32_t part = blockIdx.x / DrawJob::kBlocksInPart;
  const bool is_label = part == BoxJob::kLabelPart;
  const PixelArea area = part_of(job, box, part);
  const uint64_t labels = is_label ? box.labels_above & boxes_after(blockIdx.y) : box.labels_above;
  const uint64_t outlines = is_label ? 0 : box.outlines_above;
  const uint32_t width = area.right - area.left;
  const uint32_t pixels = width * (area.bottom - area.top);
  for (uint32_t pixel = blockIdx.x % DrawJob::kBlocksInPart * DrawJob::kThreads + threadIdx.x;
       pixel < pixels; pixel += DrawJob::kBlocksInPart * DrawJob::kThreads) {
    const uint32_t x = area.left + pixel % width;
    const uint32_t y = area.top + pixel / width;
    if (is_hidden(job, labels, outlines, x, y)) continue;
    draw_pixel(job, x, y, box.colour, is_label && is_text(job, box, x, y),
               [&](uint64_t address, uint32_t sample) {
                 if (job.canvas.sample_bytes == 1) store(address, static_cast<uint8_t>(sample));
                 if (job.canvas.sample_bytes == 2) store(address, static_cast<uint16_t>(sample));
                 if (job.canvas.sample_bytes == 4) store(address, sample);
               });
  }
}
