#pragma once

#include <gst/cuda/gstcuda.h>

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "base/error.hpp"
#include "cuda/fence_queue.hpp"
#include "cudaipc/common/refs.hpp"
#include "memory/slot_pool.hpp"

namespace cudaipc::gst {

// A GstCudaContext, with the stream, the pool and the queue that an element uses in it. The
// element's stream and each of its memories share its ownership, and any thread may call it.
class Device {
 public:
  explicit Device(Ref<GstCudaContext> context);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device() { gst_clear_cuda_stream(&stream_); }

  [[nodiscard]] GstCudaContext* context() const { return context_.get(); }
  // The stream that our memories carry, on which other elements write to them.
  [[nodiscard]] GstCudaStream* stream() const { return stream_; }
  [[nodiscard]] const std::shared_ptr<Gpu>& gpu() const { return gpu_; }
  // Whether the application has given the pipeline its GPU's primary context.
  [[nodiscard]] bool is_primary() const { return is_primary_; }
  // For memory that only this process sees. It lasts while the caller or a slot holds it.
  std::shared_ptr<SlotPool> private_pool();
  // Slots wait here until the GPU has finished with them.
  [[nodiscard]] FenceQueue& pending_releases() const { return *pending_releases_; }

  // Called when somebody maps our memory to write on the GPU. Set it before there is any memory.
  std::function<void()> on_gpu_write;

 private:
  Ref<GstCudaContext> context_;
  std::shared_ptr<Gpu> gpu_;
  bool is_primary_;
  GstCudaStream* stream_ = nullptr;
  std::mutex mutex_;
  std::weak_ptr<SlotPool> private_pool_;
  std::shared_ptr<FenceQueue> pending_releases_ =
      std::make_shared<FenceQueue>(FenceQueue::Pace::Sleep);
};

// For a failed call of libgstcuda, which logs the driver's result and does not return it.
Error gst_cuda_error(const std::string& action);

// A library context that keeps a GstCudaContext alive.
std::shared_ptr<Gpu> gpu_for(GstCudaContext* context);

// The context of the nearest element on the other side of `pad` that has one, or null.
Ref<GstCudaContext> peer_context(GstPad* pad);

// Finds the GstCudaContext that an element shares with its pipeline, and passes it on to other
// elements. The element owns it, and any thread may call it.
class SharedContext {
 public:
  // Takes a context from GstElement::set_context, unless it has one or this is on another GPU.
  void offer(GstContext* offered, int device_id);
  // Answers a context query. False if there is no context yet.
  bool answer(GstElement* element, GstQuery* query);
  // The pipeline's context, or else one on `device_id`, or on `default_device` if that is -1.
  std::shared_ptr<Device> obtain(GstElement* element, int device_id, int default_device);
  void forget();

 private:
  Ref<GstCudaContext> current();
  void request_context(GstElement* element);

  std::mutex mutex_;
  Ref<GstCudaContext> context_;
};

}  // namespace cudaipc::gst
