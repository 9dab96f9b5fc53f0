#include "cudaipc/src/frame_buffers.hpp"

#include "cudaipc/common/formats.hpp"
#include "cudaipc/memory/device_memory.hpp"
#include "cudaipc/memory/host_memory.hpp"

namespace cudaipc::gst {

void FrameBuffers::set_terms(Terms terms, const VideoFormat& format) {
  if (!copy_pool_ || terms.device != terms_.device) {
    copy_pool_ = terms.device ? terms.device->private_pool() : SlotPool::make_private(nullptr);
  }
  terms_ = std::move(terms);
  last_layout_.reset();
  copy_layout_ = terms_.device ? format.device_layout() : layout_of(terms_.info);
  copy_pool_->set_frame_size(copy_layout_.size);
}

bool FrameBuffers::is_backed_up() const {
  constexpr size_t kMostCooling = 8;
  if (!terms_.device) return false;
  terms_.device->pending_releases().poll();
  return terms_.device->pending_releases().size() > kMostCooling;
}

bool FrameBuffers::can_import(const Frame& frame) const {
  const Picture& picture = frame.picture();
  if (!terms_.import || frame.must_copy() || picture.on_gpu != (terms_.device != nullptr)) {
    return false;
  }
  return picture.on_gpu || reads_video_meta_ || picture.layout == copy_layout_;
}

void FrameBuffers::prepare() {
  if (!prepared_ && last_layout_) prepared_ = make_video_buffer(last_info_);
}

Ref<GstBuffer> FrameBuffers::wrap(MemoryBacking lease, const Layout& layout) {
  if (last_layout_ != layout) {
    last_layout_ = layout;
    last_info_ = with_layout(terms_.info, layout);
    prepared_.reset();
  }
  prepare();
  auto memory = terms_.device ? wrap_device_memory(terms_.device, std::move(lease), last_info_)
                              : wrap_host_memory(std::move(lease), last_info_.size);
  gst_buffer_append_memory(prepared_.get(), memory.release());
  return std::move(prepared_);
}

Ref<GstBuffer> FrameBuffers::make(Frame frame) {
  if (can_import(frame)) {
    const Layout layout = frame.picture().layout;
    return wrap(std::move(frame), layout);
  }
  auto slot = copy_pool_->acquire(copy_layout_.size);
  const auto& gpu = terms_.device ? terms_.device->gpu() : frame.region().gpu();
  // Waited for, because programs written for stock read these buffers on any stream at once.
  copy_now(frame.format()->video(), frame.picture(),
           {slot->data(), terms_.device != nullptr, copy_layout_}, gpu.get());
  ++copies_;
  return wrap(std::move(slot), copy_layout_);
}

}  // namespace cudaipc::gst
