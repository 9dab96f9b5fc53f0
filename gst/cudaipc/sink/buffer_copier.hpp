#pragma once

#include <gst/video/video.h>

#include "cuda/fence.hpp"
#include "cudaipc/memory/device.hpp"
#include "memory/picture.hpp"

namespace cudaipc::gst {

// Copies buffers that the sink cannot lend into shared memory. Each serves one set of caps. A
// SinkStream shares it with any copy that it has deferred, so a library thread may call it too.
class BufferCopier {
 public:
  // `device` is null for a sink that shares host memory.
  BufferCopier(StreamFormat format, const GstVideoInfo& info, std::shared_ptr<Device> device)
      : format_(std::move(format)), info_(info), device_(std::move(device)) {}

  [[nodiscard]] const StreamFormat& format() const { return format_; }
  [[nodiscard]] const GstVideoInfo& info() const { return info_; }

  // Throws unless the buffer holds a whole picture of these caps, or whole rows of their tensor.
  [[nodiscard]] Layout checked_layout(GstBuffer* buffer) const;
  // `buffer` must be kept until the fence has passed.
  Fence copy(GstBuffer* buffer, const Picture& to);

 private:
  Fence copy_from_device(GstBuffer* buffer, const Picture& to);
  void copy_from_host(GstBuffer* buffer, const Picture& to) const;
  std::shared_ptr<Gpu> gpu_for_download(GstCudaContext* context);

  StreamFormat format_;
  GstVideoInfo info_;
  std::shared_ptr<Device> device_;
  std::mutex mutex_;
  std::shared_ptr<Gpu> download_gpu_;
};

}  // namespace cudaipc::gst
