#pragma once

#include <gst/cuda/gstcuda.h>

#include <functional>
#include <memory>
#include <mutex>

#include "cuda/fence_queue.hpp"
#include "cudaipc/common/refs.hpp"
#include "memory/slot_pool.hpp"

namespace cudaipc::gst {

// A GstCudaContext, and what an element and its buffers use within it.
class Device {
 public:
  explicit Device(Ref<GstCudaContext> context);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device() { gst_clear_cuda_stream(&stream_); }

  [[nodiscard]] GstCudaContext* context() const { return context_.get(); }
  // The stream that our memory names for others to work on.
  [[nodiscard]] GstCudaStream* stream() const { return stream_; }
  [[nodiscard]] const std::shared_ptr<Gpu>& gpu() const { return gpu_; }
  // For memory that only this process sees. It lasts while the caller or a slot holds it.
  std::shared_ptr<SlotPool> private_pool();
  // Slots wait here until the GPU has finished with them.
  [[nodiscard]] FenceQueue& pending_releases() const { return *pending_releases_; }

  // Called when somebody maps our memory to write on the GPU. Set it before there is any memory.
  std::function<void()> on_gpu_write;

 private:
  Ref<GstCudaContext> context_;
  std::shared_ptr<Gpu> gpu_;
  GstCudaStream* stream_ = nullptr;
  std::mutex mutex_;
  std::weak_ptr<SlotPool> private_pool_;
  std::shared_ptr<FenceQueue> pending_releases_ =
      std::make_shared<FenceQueue>(FenceQueue::Pace::Sleep);
};

// A library context that keeps a GstCudaContext alive.
std::shared_ptr<Gpu> gpu_for(GstCudaContext* context);

// An element's part in the sharing of a GstCudaContext within its pipeline. Thread-safe.
class ContextShare {
 public:
  // For GstElement::set_context.
  void offer(GstContext* offered, int device_id);
  // For a context query. False if we have none to give.
  bool answer(GstElement* element, GstQuery* query);
  // The pipeline's context, or else one on `device_id`, or on `default_device` if that is -1.
  std::shared_ptr<Device> obtain(GstElement* element, int device_id, int default_device);
  void forget();

 private:
  Ref<GstCudaContext> current();
  void ask_around(GstElement* element);

  std::mutex mutex_;
  Ref<GstCudaContext> context_;
};

}  // namespace cudaipc::gst
