#include "capi/frame.hpp"

#include "capi/boundary.hpp"
#include "cuda/driver.hpp"
#include "format/structure_text.hpp"
#include "preprocess/plan.hpp"

namespace cudaipc::capi {
namespace {

void place(cudaipc_frame& frame, const Picture& picture, const std::shared_ptr<Gpu>& gpu) {
  frame.picture = picture;
  frame.work = PendingWork(gpu);
  frame.info = frame.description->info(picture.layout, gpu.get());
  for (unsigned plane = 0; plane < frame.info.plane_count; ++plane) {
    frame.info.planes[plane].data = picture.plane(plane);
  }
  if (frame.info.dtype != nullptr) frame.info.tensor.data = picture.base;
}

// `slot` is null for an empty frame.
void place(cudaipc_frame& frame, std::shared_ptr<Slot> slot, const Layout& layout) {
  const std::shared_ptr<Gpu>& gpu = (slot ? *slot->region() : empty_region()).gpu();
  place(frame, {slot ? slot->data() : nullptr, gpu != nullptr, layout}, gpu);
  frame.slot = std::move(slot);
  frame.info.writable = 1;
}

// Both FrameInfo and cudaipc_frame_info have these fields.
template <typename Info>
void take_timing(cudaipc_frame_info& to, const Info& from) {
  to.index = from.index;
  to.clock_time = from.clock_time;
  to.pts = from.pts;
  to.dts = from.dts;
  to.duration = from.duration;
  to.offset = from.offset;
  to.flags = from.flags;
  to.stream = from.stream;
  to.source = {from.source.stream, from.source.index};
}

void describe_video(const VideoFormat& video, const Layout& layout, cudaipc_frame_info& info) {
  info.format = name_of(video);
  info.width = video.width();
  info.height = video.height();
  info.plane_count = video.pixels().plane_count;
  for (unsigned plane = 0; plane < info.plane_count; ++plane) {
    const PlaneShape& shape = video.pixels().planes.at(plane);
    info.planes[plane] = {nullptr,        video.rows(plane),  video.columns(plane),
                          shape.channels, shape.sample_bytes, layout.stride.at(plane)};
  }
}

void describe_tensor(const TensorFormat& format, const Layout& layout, cudaipc_frame_info& info) {
  const ElementType& type = format.element_type();
  info.format = CUDAIPC_FORMAT_TENSOR;
  info.dtype = type.name.data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
  cudaipc_tensor& tensor = info.tensor;
  tensor.device = info.device;
  tensor.type = {type.code, type.bits, type.lanes};
  tensor.dimensions = static_cast<uint32_t>(format.shape().size());
  int64_t stride = type.bytes();
  for (size_t axis = tensor.dimensions; axis-- > 0; stride *= format.shape()[axis]) {
    tensor.shape[axis] =
        axis > 0 ? format.shape()[axis] : static_cast<int64_t>(layout.size) / stride;
    tensor.strides[axis] = stride;
  }
}

// A writable frame in `slot`, with the original's times and metas.
std::unique_ptr<cudaipc_frame> derive(const cudaipc_frame& original,
                                      std::shared_ptr<const Description> description,
                                      std::shared_ptr<Slot> slot) {
  auto copy = std::make_unique<cudaipc_frame>();
  copy->description = std::move(description);
  copy->memory = original.memory;
  const StreamFormat& format = *copy->description->format;
  place(*copy, std::move(slot),
        format.is_video() ? format.video().compact_layout() : original.picture.layout);
  take_timing(copy->info, original.info);
  copy->info.discont = original.info.discont;
  copy->info.copied = 1;
  copy->own_meta_bytes = original.meta_records();
  return copy;
}

// `gpu` is the original's, or null for the host.
std::unique_ptr<cudaipc_frame> copy_of(cudaipc_frame& original, const std::shared_ptr<Gpu>& gpu) {
  require_readable(original);
  const StreamFormat& format = *original.description->format;
  if (format.is_empty()) return derive(original, original.description, nullptr);
  // Tensors of any number of rows take slots of one size, so that the slots are reused.
  const uint64_t size =
      format.is_video() ? format.video().compact_layout().size : format.tensor().bytes();
  auto copy = derive(original, original.description, original.memory->copies.acquire(gpu, size));
  if (original.info.writable != 0) original.work.finish();
  copy_now(format, original.picture, copy->picture, original.work.gpu().get());
  return copy;
}

std::unique_ptr<cudaipc_frame> conversion_of(cudaipc_frame& original, std::string_view name) {
  require_readable(original);
  const TransformInput input{&original.description->format->video(), original.picture, {}};
  TransformPlan plan(TransformOptions::for_conversion(name), {&input, 1});
  const std::shared_ptr<Gpu>& gpu = original.work.gpu();
  auto format = std::make_shared<const StreamFormat>(input.format->converted(name));
  original.memory->conversions.tick();
  auto converted = derive(original, std::make_shared<Description>(std::move(format)),
                          original.memory->conversions.acquire(gpu, plan.bytes()));
  if (original.info.writable != 0) original.work.finish();
  plan.run(converted->picture.base, gpu.get(), gpu ? gpu->copy_stream() : nullptr);
  if (gpu) {
    const Gpu::Scope scope(*gpu);
    check_cuda(driver().cuStreamSynchronize(gpu->copy_stream()), "cuStreamSynchronize");
  }
  return converted;
}

}  // namespace

void require_readable(const cudaipc_frame& frame) {
  // Publishing has taken the fence that tells when its writers have finished.
  require(!frame.slot || frame.info.writable != 0 || frame.info.copied != 0,
          "The frame has been published, and may still be being written: copy it before that");
}

Description::Description(FormatRef from)
    : format(std::move(from)),
      colorimetry(structure_field(format->caps(), "colorimetry").value_or("")) {}

cudaipc_frame_info Description::info(const Layout& layout, const Gpu* gpu) const {
  cudaipc_frame_info info{};
  take_timing(info, FrameInfo{});
  info.device = gpu != nullptr ? gpu->device() : CUDAIPC_HOST;
  info.context = gpu != nullptr ? gpu->context() : nullptr;
  info.format = CUDAIPC_FORMAT_EMPTY;
  info.colorimetry = colorimetry.c_str();
  info.caps = format->caps().c_str();
  if (format->is_video()) describe_video(format->video(), layout, info);
  if (format->is_tensor()) describe_tensor(format->tensor(), layout, info);
  return info;
}

// Frames that outlive their source share the memory.
FrameMaker::~FrameMaker() {
  memory_->copies.let_go();
  memory_->conversions.let_go();
}

std::unique_ptr<cudaipc_frame> FrameMaker::received(Frame& loan) {
  memory_->copies.tick();
  auto frame = std::make_unique<cudaipc_frame>();
  frame->description = describe(loan.format());
  frame->memory = memory_;
  place(*frame, loan.picture(), loan.region().gpu());
  take_timing(frame->info, loan.info());
  frame->info.discont = loan.after_gap() ? 1 : 0;
  frame->info.unprotected = loan.region().handle().transport == Transport::Legacy ? 1 : 0;
  frame->loan = std::move(loan);
  if (!frame->loan.must_copy()) return frame;
  try {
    auto copy = copy_of(*frame, frame->work.gpu());
    copy->info.writable = 0;  // Or a program could write by luck, and crash once it keeps up.
    ++copied_;
    return copy;
  } catch (...) {
    loan = std::move(frame->loan);
    throw;
  }
}

std::unique_ptr<cudaipc_frame> FrameMaker::blank(std::shared_ptr<const Description> description,
                                                 std::shared_ptr<Slot> slot, const Layout& layout) {
  memory_->copies.tick();
  auto frame = std::make_unique<cudaipc_frame>();
  frame->description = std::move(description);
  frame->memory = memory_;
  place(*frame, std::move(slot), layout);
  frame->info.index = CUDAIPC_NONE;
  return frame;
}

std::shared_ptr<const Description> FrameMaker::describe(const FormatRef& format) {
  const std::lock_guard lock(mutex_);
  if (!last_description_ || last_description_->format != format) {
    last_description_ = std::make_shared<Description>(format);
  }
  return last_description_;
}

}  // namespace cudaipc::capi

using namespace cudaipc::capi;

const cudaipc_frame_info* cudaipc_frame_get_info(const cudaipc_frame* frame) {
  if (frame != nullptr) frame->meta_texts.list_in(frame->info, frame->meta_records());
  return cudaipc_frame_get_basic_info(frame);
}

const cudaipc_frame_info* cudaipc_frame_get_basic_info(const cudaipc_frame* frame) {
  return frame != nullptr ? &frame->info : nullptr;
}

cudaipc_status cudaipc_frame_used_on(cudaipc_frame* frame, cudaipc_stream stream) {
  return guarded([&] {
    usable(frame).work.add(stream);
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_frame_copy(cudaipc_frame* frame, cudaipc_frame** copy) {
  return guarded([&] {
    auto& result = result_at(copy);
    cudaipc_frame& original = usable(frame);
    result = copy_of(original, original.work.gpu()).release();
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_frame_download(cudaipc_frame* frame, cudaipc_frame** copy) {
  return guarded([&] {
    auto& result = result_at(copy);
    result = copy_of(usable(frame), nullptr).release();
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_frame_convert(cudaipc_frame* frame, const char* format,
                                     cudaipc_frame** converted) {
  return guarded([&] {
    auto& result = result_at(converted);
    require(format != nullptr, "The format is NULL");
    result = conversion_of(usable(frame), format).release();
    return CUDAIPC_OK;
  });
}

void cudaipc_frame_release(cudaipc_frame* frame, cudaipc_stream stream) {
  if (frame == nullptr || frame->stamp.inherited()) return;
  std::unique_ptr<cudaipc_frame> owned(frame);
  frame->work.add_at_release(stream);
  if (frame->loan && !frame->work.on_all_streams()) {
    frame->loan.release(frame->work.take_fence());
  } else {
    cudaipc::PendingWork work = std::move(frame->work);
    work.keep_alive(std::move(owned));
  }
}
