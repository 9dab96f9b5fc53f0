#include "cudaipc/sink/buffer_copier.hpp"

#include <algorithm>
#include <list>

#include "cudaipc/common/formats.hpp"
#include "cudaipc/common/logging.hpp"

#define GST_CAT_DEFAULT sink_category

namespace cudaipc::gst {
namespace {

// Keeps part of a buffer mapped. It is a local of the function that copies, on that one thread.
class MappedRange {
 public:
  MappedRange(GstBuffer* buffer, gsize offset, gsize size, GstMapFlags flags) : buffer_(buffer) {
    guint first = 0;
    guint count = 0;
    if (gst_buffer_find_memory(buffer, offset, size, &first, &count, &skip_) == FALSE ||
        gst_buffer_map_range(buffer, first, static_cast<gint>(count), &info_, flags) == FALSE) {
      throw Error(Errc::System,
                  "Could not map a buffer to read it. Check the element before the sink.");
    }
  }
  MappedRange(const MappedRange&) = delete;
  MappedRange& operator=(const MappedRange&) = delete;
  ~MappedRange() { gst_buffer_unmap(buffer_, &info_); }

  [[nodiscard]] std::byte* data() const { return reinterpret_cast<std::byte*>(info_.data + skip_); }

 private:
  GstBuffer* buffer_;
  GstMapInfo info_{};
  gsize skip_ = 0;
};

}  // namespace

Layout BufferCopier::checked_layout(GstBuffer* buffer) const {
  const Layout layout =
      format_.is_video() ? layout_of(buffer, info_) : Layout{.size = gst_buffer_get_size(buffer)};
  if (format_.fits(layout)) return layout;
  const std::string given = "A buffer of " + std::to_string(layout.size) + " bytes ";
  if (format_.is_empty()) {
    throw Error(Errc::InvalidArgument, given + "cannot be a result, which has only metas.");
  }
  if (format_.is_tensor()) {
    const TensorFormat& tensor = format_.tensor();
    throw Error(Errc::InvalidArgument,
                given + "is not a tensor of " +
                    tensor_text(tensor.element_type().name, tensor.shape()) +
                    ", nor one with a smaller first dimension. Check the caps.");
  }
  const VideoFormat& video = format_.video();
  throw Error(Errc::InvalidArgument,
              given + "does not hold a whole " + std::to_string(video.width()) + "x" +
                  std::to_string(video.height()) + " " + std::string(video.pixels().name) +
                  " picture at its strides and offsets. Check the caps and the GstVideoMeta.");
}

Fence BufferCopier::copy(GstBuffer* buffer, const Picture& to) {
  if (gst_buffer_get_size(buffer) == 0) return {};  // A tensor with no rows.
  if (gst_buffer_n_memory(buffer) == 1 &&
      gst_is_cuda_memory(gst_buffer_peek_memory(buffer, 0)) != FALSE) {
    return copy_from_device(buffer, to);
  }
  copy_from_host(buffer, to);
  return {};
}

Fence BufferCopier::copy_from_device(GstBuffer* buffer, const Picture& to) {
  const Layout layout = checked_layout(buffer);
  const MappedRange mapped(buffer, 0, layout.size,
                           static_cast<GstMapFlags>(GST_MAP_READ | GST_MAP_CUDA));
  const Picture from{mapped.data(), true, layout};
  GstCudaMemory* memory = GST_CUDA_MEMORY_CAST(gst_buffer_peek_memory(buffer, 0));
  if (!device_ || memory->context != device_->context()) {
    GST_LOG("Waiting for a copy, because the buffer is not in the sink's CUDA context");
    gst_cuda_memory_sync(memory);
    copy_now(format_, from, to,
             (device_ ? device_->gpu() : gpu_for_download(memory->context)).get());
    return {};
  }
  // On the memory's own stream, the copy follows the writing without anybody having to wait.
  CUstream stream = gst_cuda_stream_get_handle(gst_cuda_memory_get_stream(memory));
  queue_copy(format_, from, to, device_->gpu().get(), stream);
  Fence copied;
  copied.add_stream(device_->gpu(), stream);
  return copied;
}

void BufferCopier::copy_from_host(GstBuffer* buffer, const Picture& to) const {
  const Layout layout = checked_layout(buffer);
  Gpu* gpu = device_ ? device_->gpu().get() : nullptr;
  if (gst_buffer_n_memory(buffer) == 1 || !format_.is_video()) {
    const MappedRange mapped(buffer, 0, layout.size, GST_MAP_READ);
    copy_now(format_, {mapped.data(), false, layout}, to, gpu);
    return;
  }
  // Plane by plane, because mapping the whole buffer would first copy its memories into one.
  std::list<MappedRange> planes;
  const VideoFormat& video = format_.video();
  for (unsigned plane = 0; plane < video.pixels().plane_count; ++plane) {
    planes.emplace_back(buffer, layout.offset.at(plane), video.extent(layout, plane), GST_MAP_READ);
  }
  Picture from{std::ranges::min_element(planes, {}, &MappedRange::data)->data(), false, layout};
  from.layout.size = 0;  // The planes are not one block, so no size describes them.
  std::ranges::transform(planes, from.layout.offset.begin(), [&](const MappedRange& plane) {
    return reinterpret_cast<uintptr_t>(plane.data()) - reinterpret_cast<uintptr_t>(from.base);
  });
  copy_now(format_, from, to, gpu);
}

std::shared_ptr<Gpu> BufferCopier::gpu_for_download(GstCudaContext* context) {
  const std::lock_guard lock(mutex_);
  if (!download_gpu_ || download_gpu_->context() != gst_cuda_context_get_handle(context)) {
    download_gpu_ = gpu_for(context);
  }
  return download_gpu_;
}

}  // namespace cudaipc::gst
