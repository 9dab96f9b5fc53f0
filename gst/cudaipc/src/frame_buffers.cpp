#include "cudaipc/src/frame_buffers.hpp"

#include "cudaipc/common/formats.hpp"
#include "cudaipc/common/logging.hpp"
#include "cudaipc/memory/device_memory.hpp"
#include "cudaipc/memory/host_memory.hpp"
#include "cudaipc/meta/frame_id_meta.hpp"

#define GST_CAT_DEFAULT source_category

namespace cudaipc::gst {

void FrameBuffers::set_output(Output output, const StreamFormat& format) {
  if (!copy_pool_ || output.device != output_.device) {
    copy_pool_ = output.device ? output.device->private_pool() : SlotPool::make_private(nullptr);
  }
  output_ = std::move(output);
  last_layout_.reset();
  copy_layout_ = output_.device ? format.layout(true) : layout_of(output_.info);
  is_video_ = format.is_video();
  is_raw_video_ = is_raw_video(format);
  copy_pool_->set_frame_size(copy_layout_.size);
}

bool FrameBuffers::has_release_backlog() const {
  constexpr size_t kMostPendingReleases = 8;
  if (!output_.device) return false;
  output_.device->pending_releases().poll();
  return output_.device->pending_releases().size() > kMostPendingReleases;
}

const char* FrameBuffers::why_copy(const Frame& frame) const {
  const Picture& picture = frame.picture();
  if (!output_.import) return "io-mode is copy";
  if (frame.must_copy()) return "max-held frames are held, or its memory may not be kept";
  if (picture.on_gpu != (output_.device != nullptr)) return "downstream takes other memory";
  if (is_video_ && !picture.on_gpu && !(is_raw_video_ && reads_video_meta_) &&
      picture.layout != copy_layout_) {
    return "it is padded, and downstream does not read GstVideoMeta";
  }
  return nullptr;
}

void FrameBuffers::prepare() {
  if (prepared_ || !last_layout_) return;
  prepared_ = new_buffer(last_info_, is_raw_video_);
  add_frame_id(prepared_.get());
}

Ref<GstBuffer> FrameBuffers::wrap(MemoryBacking backing, const Layout& layout) {
  if (last_layout_ != layout) {
    last_layout_ = layout;
    last_info_ = with_layout(output_.info, layout);
    prepared_.reset();
  }
  prepare();
  if (layout.size == 0) return std::move(prepared_);
  auto memory = output_.device ? wrap_device_memory(output_.device, std::move(backing), last_info_)
                               : wrap_host_memory(std::move(backing), last_info_.size);
  gst_buffer_append_memory(prepared_.get(), memory.release());
  return std::move(prepared_);
}

Ref<GstBuffer> FrameBuffers::make(Frame frame) {
  const FrameInfo& info = frame.info();
  // A tensor or a result stands for the picture that it is of.
  const FrameId id = !is_video_ && info.source ? info.source : FrameId{info.stream, info.index};
  const uint64_t clock_time = info.clock_time;
  Ref<GstBuffer> buffer = import_or_copy(std::move(frame));
  FrameIdMeta& meta = *find_frame_id(buffer.get());
  meta.id = id;
  meta.clock_time = clock_time;
  meta.width = output_.info.width;
  meta.height = output_.info.height;
  return buffer;
}

Ref<GstBuffer> FrameBuffers::import_or_copy(Frame frame) {
  if (frame.picture().layout.size == 0) return wrap({}, {});
  const char* reason = why_copy(frame);
  if (reason == nullptr) {
    GST_LOG("Importing frame %" G_GUINT64_FORMAT, frame.info().index);
    const Layout layout = frame.picture().layout;
    return wrap(std::move(frame), layout);
  }
  GST_LOG("Copying frame %" G_GUINT64_FORMAT ", because %s", frame.info().index, reason);
  auto slot = copy_pool_->acquire(copy_layout_.size);
  const auto& gpu = output_.device ? output_.device->gpu() : frame.region().gpu();
  // The copy is waited for, because programs written for GStreamer's own cudaipcsrc read these
  // buffers at once, on any stream.
  copy_now(*frame.format(), frame.picture(),
           {slot->data(), output_.device != nullptr, copy_layout_}, gpu.get());
  ++copies_;
  return wrap(std::move(slot), is_video_ ? copy_layout_ : frame.picture().layout);
}

}  // namespace cudaipc::gst
