#include "demo/model_input.hpp"

#include <gst/cuda/gstcuda.h>

#include <algorithm>

#include "base/time.hpp"
#include "demo/mapped_frame.hpp"
#include "demo/pipeline.hpp"
#include "demo/reference.hpp"

namespace cudaipc::demo {
namespace {

TransformOptions input_options() {
  cudaipc_transform_options options = CUDAIPC_TRANSFORM_OPTIONS_INIT;
  options.width = options.height = kInputSide;
  options.fit = CUDAIPC_FIT_LETTERBOX;
  std::ranges::copy(kInputMean, options.mean);
  std::ranges::copy(kInputStd, options.std);
  std::ranges::fill(options.pad, kInputPad);
  return TransformOptions(options);
}

std::shared_ptr<Gpu> adopt(GstCudaContext* context) {
  return Gpu::adopt(static_cast<CUcontext>(gst_cuda_context_get_handle(context)),
                    std::shared_ptr<void>(gst_object_ref(context), gst_object_unref));
}

Picture picture_of(const GstVideoFrame& frame, bool on_gpu) {
  Picture picture{static_cast<std::byte*>(frame.data[0]), on_gpu, {}};
  for (unsigned plane = 0; plane < frame.info.finfo->n_planes; ++plane) {
    picture.layout.offset.at(plane) = static_cast<std::byte*>(frame.data[plane]) - picture.base;
    picture.layout.stride.at(plane) = frame.info.stride[plane];
  }
  picture.layout.size = gst_buffer_get_size(frame.buffer);
  return picture;
}

std::vector<float> download(std::byte* array, Gpu* gpu) {
  // The three planes of floats are copied as one picture of bytes.
  const VideoFormat bytes = VideoFormat::make("GRAY8", kInputSide * sizeof(float), 3 * kInputSide);
  const Layout layout = bytes.compact_layout();
  std::vector<float> values(layout.size / sizeof(float));
  copy_now(bytes, {array, gpu != nullptr, layout},
           {reinterpret_cast<std::byte*>(values.data()), false, layout}, gpu);
  return values;
}

}  // namespace

InputMaker::InputMaker() : transform_(input_options()) {}

InputMaker::Input InputMaker::make(GstBuffer* buffer, GstCaps* caps) {
  GstMemory* memory = gst_buffer_peek_memory(buffer, 0);
  const bool on_gpu = gst_is_cuda_memory(memory) != 0;
  if (on_gpu && !gpu_) gpu_ = adopt(GST_CUDA_MEMORY_CAST(memory)->context);
  const MappedFrame frame(buffer, caps, on_gpu ? GST_MAP_CUDA : 0);
  const tools::Ref<char> fields(gst_structure_to_string(gst_caps_get_structure(caps, 0)));
  const VideoFormat format = VideoFormat::from_caps(fields.get());
  const Transform::Source source{{&format, picture_of(frame.get(), on_gpu), {}},
                                 on_gpu ? gpu_->context() : nullptr};

  const uint64_t start = monotonic_ns();
  const auto batch = transform_.run_anywhere({&source, 1}, gpu_, [](const Fence&) {});
  // This waits for the kernel, so the frame need not be kept any longer than this call.
  std::byte* array = batch->data(CUDAIPC_NO_STREAM);
  const uint64_t nanoseconds = monotonic_ns() - start;
  return {download(array, gpu_.get()), nanoseconds};
}

}  // namespace cudaipc::demo
