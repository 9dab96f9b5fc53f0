// The kit's own use of CUDA. It shares no code with the product that it checks.
#pragma once

#include <gst/cuda/gstcuda.h>

#include <chrono>
#include <cstdint>

#include "stamp.hpp"

namespace cudaipc::kit {

// Loads and starts the driver; throws if there is none.
void start_cuda();

// The first GPU's primary context, which stays retained for the life of the process.
GstCudaContext* wrap_primary_context();

// The buffer's memory if that is CUDA memory, or null.
GstCudaMemory* cuda_memory_of(GstBuffer* buffer);

// A plain allocation with exactly the layout of `info`.
GstMemory* allocate_cuda_memory(GstCudaContext* context, GstCudaStream* stream,
                                const GstVideoInfo& info);

// Queues GPU work and never waits for it unless told to. One lane carries one frame at a time.
class Lane {
 public:
  explicit Lane(GstCudaContext* context);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane();

  GstCudaContext* context() const { return context_; }

  // Queues a kernel that runs for `delay`, then the writing of a stamp into `frame`.
  void write(const Planes& frame, Pattern pattern, uint32_t number, GstCudaStream* stream,
             std::chrono::nanoseconds delay);
  // Queues a kernel that runs for `delay`, then a copy of `frame`, which is complete after wait().
  Planes read(const Planes& frame, GstCudaStream* stream, std::chrono::nanoseconds delay);
  void wait();

 private:
  Planes staging_for(const Planes& frame);
  void spin(CUstream stream, std::chrono::nanoseconds delay);

  GstCudaContext* context_;
  CUevent done_ = nullptr;
  bool busy_ = false;
  CUmodule module_ = nullptr;
  CUfunction spin_ = nullptr;
  void* staging_ = nullptr;  // pinned, or the driver would make the copies synchronous
  size_t staging_size_ = 0;
};

// Loading a module or pinning memory can wait for the whole device, so lanes that are to overlap
// are few and are used in turn.
constexpr size_t kOverlappingLanes = 4;

}  // namespace cudaipc::kit
