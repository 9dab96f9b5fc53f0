#include "batch/transform.hpp"

#include <algorithm>

#include "base/round.hpp"

namespace cudaipc {
namespace {

// Copies of the sources that a kernel cannot read in place. One call owns it.
class Copies {
 public:
  Copies(BatchMemory& memory, CUstream stream) : memory_(memory), stream_(stream) {}
  Copies(const Copies&) = delete;
  Copies& operator=(const Copies&) = delete;
  ~Copies() {
    if (block_) memory_.give_back(std::move(block_), std::move(last_use_));
  }

  // Points those inputs at where their copies will be.
  void make_room(std::span<const Transform::Source> sources, std::span<TransformInput> inputs) {
    uint64_t size = 0;
    for (size_t row = 0; row < sources.size(); ++row) {
      const VideoFormat* format = inputs[row].format;
      if (format == nullptr || sources[row].context == memory_.gpu()->context()) continue;
      copies_.push_back({&inputs[row], inputs[row].picture, size});
      size += round_up<uint64_t>(format->device_layout().size, alignof(RowJob));
    }
    if (size != 0) block_ = memory_.acquire(size, stream_);
    for (const Copy& copy : copies_) {
      copy.input->picture = {block_->base() + copy.offset, true,
                             copy.input->format->device_layout()};
    }
  }

  void queue() const {
    for (const auto& [input, original, offset] : copies_) {
      queue_copy(*input->format, original, input->picture, memory_.gpu().get(), stream_);
    }
  }

  void keep_until(const Fence& has_read) { last_use_ = has_read; }

 private:
  struct Copy {
    TransformInput* input;
    Picture original;
    uint64_t offset;
  };

  BatchMemory& memory_;
  CUstream stream_;
  std::vector<Copy> copies_;
  std::shared_ptr<Region> block_;
  Fence last_use_;
};

}  // namespace

Transform::~Transform() {
  for (const auto& [context, memory] : memory_) memory.batches->close();
}

Transform::Memory Transform::memory_for(const std::shared_ptr<Gpu>& gpu) {
  const std::lock_guard lock(mutex_);
  // The first Gpu of a context serves it from then on, so that the kernels are loaded once.
  CUcontext context = gpu ? gpu->context() : nullptr;
  if (const auto found = memory_.find(context); found != memory_.end()) return found->second;
  return memory_[context] = {std::make_shared<BatchMemory>(gpu),
                             std::make_shared<BatchMemory>(gpu)};
}

cudaipc_batch_info Transform::describe(uint32_t width, uint32_t height, uint32_t rows,
                                       std::optional<uint32_t> streams) const {
  cudaipc_batch_info info{};
  info.streams = streams.value_or(rows);
  info.frames = streams ? rows / *streams : 1;
  info.rows = height;
  info.columns = width;
  info.channels = options_.format().channels;
  info.sample_bytes = options_.sample_bytes();
  info.format = options_.format().name;
  info.dtype = options_->dtype;
  info.layout = options_->layout;
  return info;
}

std::unique_ptr<Batch> Transform::make_blank(uint32_t width, uint32_t height, uint32_t rows,
                                             std::optional<uint32_t> streams,
                                             const std::shared_ptr<Gpu>& gpu, CUstream stream) {
  const cudaipc_batch_info info = describe(width, height, rows, streams);
  const std::shared_ptr<BatchMemory> memory = memory_for(gpu).batches;
  const uint64_t bytes = uint64_t{rows} * width * height * info.channels * info.sample_bytes;
  return std::make_unique<Batch>(info, streams.has_value(), memory, memory->acquire(bytes, stream));
}

std::unique_ptr<Batch> Transform::make_batch(TransformPlan& plan,
                                             const std::shared_ptr<BatchMemory>& memory,
                                             CUstream stream,
                                             std::optional<uint32_t> streams) const {
  auto placements = plan.take_placements();
  const auto rows = static_cast<uint32_t>(placements.size());
  const cudaipc_batch_info info = describe(plan.width(), plan.height(), rows, streams);
  std::shared_ptr<Region> block = memory->acquire(plan.bytes(), stream);
  std::byte* const array = plan.array(block->base());
  auto batch = std::make_unique<Batch>(info, streams.has_value(), memory, std::move(block));
  batch->set_array(array);
  batch->set_placements(std::move(placements));
  return batch;
}

std::unique_ptr<Batch> Transform::run(TransformPlan plan, const std::shared_ptr<Gpu>& gpu,
                                      CUstream stream, const Batch::OnQueued& on_queued) {
  const std::shared_ptr<BatchMemory> memory = memory_for(gpu).batches;
  auto batch = make_batch(plan, memory, stream, std::nullopt);
  batch->fill(
      stream, [&](std::byte* block) { plan.run(block, memory->gpu().get(), stream); }, on_queued);
  return batch;
}

std::unique_ptr<Batch> Transform::run_anywhere(std::span<const Source> sources,
                                               const std::shared_ptr<Gpu>& gpu,
                                               const Batch::OnQueued& on_queued,
                                               std::optional<uint32_t> streams) {
  const Memory memory = memory_for(gpu);
  Gpu* const own_gpu = memory.batches->gpu().get();
  CUstream stream = gpu ? own_gpu->copy_stream() : nullptr;
  std::vector<TransformInput> inputs(sources.size());
  std::ranges::transform(sources, inputs.begin(), &Source::input);
  Copies copies(*memory.copies, stream);
  if (gpu) copies.make_room(sources, inputs);

  TransformPlan plan(options_, inputs);
  auto batch = make_batch(plan, memory.batches, stream, streams);
  batch->fill(
      stream,
      [&](std::byte* block) {
        copies.queue();
        plan.run(block, own_gpu, stream);
      },
      [&](const Fence& has_read) {
        copies.keep_until(has_read);
        on_queued(has_read);
      });
  return batch;
}

std::unique_ptr<Batch> Transform::consume(std::vector<Frame> frames,
                                          std::optional<uint32_t> streams) {
  const auto held = std::make_shared<std::vector<Frame>>(std::move(frames));
  std::vector<Source> sources;
  sources.reserve(held->size());
  std::shared_ptr<Gpu> first_gpu;
  for (const Frame& frame : *held) {
    const std::shared_ptr<Gpu>& gpu = frame.region().gpu();
    if (!first_gpu) first_gpu = gpu;
    sources.push_back({{&frame.format()->video(), frame.picture(), {}},
                       gpu && !frame.region().copy_only() ? gpu->context() : nullptr});
  }
  return run_anywhere(
      sources, first_gpu, [&](const Fence& has_read) { keep_until_passed(has_read, held); },
      streams);
}

}  // namespace cudaipc
