#pragma once

#include <memory>
#include <optional>

#include "base/export.hpp"
#include "memory/copy_kernels.hpp"

namespace cudaipc {

// Copies planes and tensors of the caller's, from anywhere and with any strides, into a publisher's
// memory. The publisher's C handle owns it, and the thread whose turn it is to publish calls it.
class CUDAIPC_EXPORT PixelCopier {
 public:
  // `gpu` holds that memory, and is null for the host. Planes on the GPU of `context`, if there is
  // one, belong to it; others belong to their GPU's primary context.
  PixelCopier(std::shared_ptr<Gpu> gpu, cudaipc_context context, Warnings& warnings)
      : gpu_(std::move(gpu)), context_(context), warnings_(warnings) {}

  // Copies after the work now queued on `stream`, and has finished on return.
  void copy(const cudaipc_pixels& from, const cudaipc_plane& to, cudaipc_stream stream);
  // The same into a dense tensor. `from` has at least one element.
  void copy(const cudaipc_tensor& from, std::byte* to, cudaipc_stream stream);

 private:
  void copy_from_host(const cudaipc_pixels& from, const cudaipc_plane& to);
  const std::shared_ptr<Gpu>& gpu_of(int device);
  const CopyKernels* kernels();

  std::shared_ptr<Gpu> gpu_;
  cudaipc_context context_;
  std::shared_ptr<Gpu> other_gpu_;  // The last source that was not on gpu_.
  Warnings& warnings_;
  std::optional<std::shared_ptr<CopyKernels>> kernels_;
  Bytes downloaded_;
  Bytes packed_;
};

}  // namespace cudaipc
