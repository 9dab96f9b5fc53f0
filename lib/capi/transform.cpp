#include <string>
#include <vector>

#include "base/limits.hpp"
#include "capi/batch.hpp"
#include "capi/boundary.hpp"
#include "capi/frame.hpp"
#include "cuda/driver.hpp"

using namespace cudaipc;
using namespace cudaipc::capi;

namespace {

CUcontext context_of(const cudaipc_frame& frame) {
  return frame.info.context;
}

std::string place_of(const cudaipc_frame& frame) {
  return frame.info.context != nullptr ? "GPU " + std::to_string(frame.info.device) : "the host";
}

cudaipc_frame& frame_for(const cudaipc_view& view, std::span<cudaipc_frame* const> frames) {
  if (view.frame >= frames.size()) {
    throw Error(Errc::InvalidArgument, "There is no frame " + std::to_string(view.frame) +
                                           " among the " + std::to_string(frames.size()) +
                                           " that were given. They count from 0.");
  }
  require_readable(usable(frames[view.frame]));
  return *frames[view.frame];
}

void require_same_place(const cudaipc_frame& frame, const cudaipc_frame& first) {
  if (context_of(frame) == context_of(first)) return;
  throw Error(Errc::InvalidArgument,
              frame.info.device == first.info.device
                  ? "Its frame is in another CUDA context than the first row's. Open all sources "
                    "with one cuda_context."
                  : "Its frame is on " + place_of(frame) + ", but the first row's is on " +
                        place_of(first) +
                        ". Open all sources with one cuda_device_id, or transform them apart.");
}

// A graph would replay the kernel on frames and memory that have since been given back.
void refuse_capture(const Gpu& gpu, CUstream stream) {
  const Gpu::Scope scope(gpu);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check_cuda(driver().cuStreamIsCapturing(stream, &status), "cuStreamIsCapturing");
  require(status == CU_STREAM_CAPTURE_STATUS_NONE,
          "The stream is being captured into a CUDA graph, which a transform cannot be part of. "
          "Run it before the graph, into the graph's input.");
}

// What a call reads.
struct Reads {
  std::vector<TransformInput> inputs;
  std::vector<cudaipc_frame*> frames;  // Each once.
};

Reads gather(std::span<cudaipc_frame* const> frames, const cudaipc_view* views, size_t rows) {
  Reads reads;
  // The plan refuses one row past the limit.
  reads.inputs.resize(std::min(rows, limits::kTransformRows + 1));
  std::vector<bool> is_read(frames.size());
  for (size_t row = 0; row < reads.inputs.size(); ++row) {
    const cudaipc_view view = views != nullptr ? views[row] : cudaipc_view{row, 0, {}, 0, 0};
    try {
      cudaipc_frame& frame = frame_for(view, frames);
      if (row > 0) require_same_place(frame, *reads.frames.front());
      if (!is_read[view.frame]) reads.frames.push_back(&frame);
      is_read[view.frame] = true;
      TransformInput& input = reads.inputs[row];
      input = {
          &frame.description->format->video(), frame.picture, {{}, view.rotate, view.flip != 0}};
      if (view.has_crop != 0) input.view.crop = std::to_array(view.crop);
    } catch (const Error& error) {
      throw Error(error.code(), "Row " + std::to_string(row) + ": " + error.what());
    }
  }
  return reads;
}

}  // namespace

cudaipc_status cudaipc_transform_open(const cudaipc_transform_options* options,
                                      cudaipc_transform** transform) {
  return guarded([&] {
    auto& result = result_at(transform);
    const TransformOptions checked(with_defaults(CUDAIPC_TRANSFORM_OPTIONS_INIT, options));
    result = new cudaipc_transform{{}, std::make_shared<Transform>(checked)};
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_transform_run(cudaipc_transform* transform, cudaipc_frame* const* frames,
                                     size_t frame_count, const cudaipc_view* views,
                                     size_t view_count, cudaipc_stream stream,
                                     cudaipc_batch** batch) {
  return cudaipc_transform_run_into(transform, frames, frame_count, views, view_count, nullptr, 0,
                                    stream, batch);
}

cudaipc_status cudaipc_transform_run_into(cudaipc_transform* transform,
                                          cudaipc_frame* const* frames, size_t frame_count,
                                          const cudaipc_view* views, size_t view_count, void* array,
                                          size_t array_bytes, cudaipc_stream stream,
                                          cudaipc_batch** batch) {
  return guarded([&] {
    auto& result = result_at(batch);
    Transform& self = *usable(transform).transform;
    require(frames != nullptr || frame_count == 0, "The list of frames is NULL");
    require(views != nullptr || view_count == 0, "The list of views is NULL");
    const Reads reads =
        gather({frames, frame_count}, views, views != nullptr ? view_count : frame_count);
    TransformPlan plan(self.options(), reads.inputs);
    require(array != nullptr || array_bytes == 0, "The array is NULL");
    if (array != nullptr) plan.set_array({static_cast<std::byte*>(array), array_bytes});

    // A batch with no rows lies where the others would.
    const std::shared_ptr<Gpu> gpu = !reads.frames.empty() ? reads.frames.front()->work.gpu()
                                     : frame_count > 0     ? usable(frames[0]).work.gpu()
                                                           : nullptr;
    if (gpu && is_real_stream(stream)) refuse_capture(*gpu, stream);
    if (gpu && !is_real_stream(stream)) stream = gpu->copy_stream();
    for (cudaipc_frame* frame : reads.frames) {
      if (frame->info.writable != 0) frame->work.order_before(stream);
    }
    auto made = std::make_unique<cudaipc_batch>();
    made->batch = self.run(std::move(plan), gpu, stream, [&](const Fence& has_read) {
      for (cudaipc_frame* frame : reads.frames) frame->work.add(has_read);
    });
    result = made.release();
    return CUDAIPC_OK;
  });
}

void cudaipc_transform_close(cudaipc_transform* transform) {
  if (transform != nullptr && !transform->stamp.inherited()) delete transform;
}
