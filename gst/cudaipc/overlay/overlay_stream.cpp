#include "cudaipc/overlay/overlay_stream.hpp"

#include <algorithm>

#include "cuda/driver.hpp"
#include "cudaipc/common/element_time_limits.hpp"
#include "cudaipc/common/formats.hpp"
#include "cudaipc/common/report.hpp"
#include "cudaipc/memory/device.hpp"
#include "cudaipc/meta/metas.hpp"

namespace cudaipc::gst {
namespace {

// They are read only when a frame comes, and one stream of them may serve many cameras.
constexpr uint32_t kQueuedResults = 256;
// So many results in a row, with none for the frames at hand, show a wrong address.
constexpr uint64_t kSuspiciousResults = 256;

// Keeps a buffer mapped for writing. GStreamer first replaces memory that is read-only, as a
// producer's is, or that another buffer shares, with a copy. It is a local of one call.
class WritableMap {
 public:
  WritableMap(GstBuffer* buffer, bool on_gpu) : buffer_(buffer) {
    const auto flags = static_cast<GstMapFlags>(GST_MAP_READWRITE | (on_gpu ? GST_MAP_CUDA : 0));
    if (gst_buffer_map(buffer, &info_, flags) == FALSE) {
      throw Error(Errc::System,
                  "Could not map a buffer to draw on it. Check the element before the overlay.");
    }
  }
  WritableMap(const WritableMap&) = delete;
  WritableMap& operator=(const WritableMap&) = delete;
  ~WritableMap() { gst_buffer_unmap(buffer_, &info_); }

  [[nodiscard]] std::byte* data() const { return reinterpret_cast<std::byte*>(info_.data); }
  [[nodiscard]] GstMemory* memory() const { return info_.memory; }

 private:
  GstBuffer* buffer_;
  GstMapInfo info_{};
};

}  // namespace

OverlayStream::OverlayStream(GstBaseTransform* element, OverlaySettings settings)
    : element_(element), settings_(std::move(settings)), matcher_(settings_.hold_ms * GST_MSECOND) {
  if (settings_.results.empty()) return;
  SubscriberOptions options;
  options.address = settings_.results;
  options.buffer_size = kQueuedResults;
  options.reconnect = Reconnect::Always;
  subscriber_.emplace(std::move(options));
}

void OverlayStream::set_caps(GstCaps* caps) {
  format_ = format_of(caps).video();
  info_ = info_of(caps);
}

GstFlowReturn OverlayStream::process(GstBuffer* buffer) {
  if (const FrameIdMeta* frame = subscriber_ ? frame_of(buffer) : nullptr) {
    if (!wait_for_result(*frame)) return GST_FLOW_FLUSHING;
    attach_result(*frame, buffer);
  } else if (subscriber_) {
    ++counts_.unmatched;
  }
  const std::vector<Box> boxes = unify_boxes(buffer);
  if (settings_.draw && !boxes.empty()) draw(buffer, boxes);
  return GST_FLOW_OK;
}

const FrameIdMeta* OverlayStream::frame_of(GstBuffer* buffer) {
  const FrameIdMeta* frame = find_frame_id(buffer);
  if (frame == nullptr || !frame->id) {
    warn_once(
        "The frames get no results, because nothing says which frames they are. Take them from "
        "the cudaipcsrc of gst-cudaipc, whose producer must not be a stock sink.");
    return nullptr;
  }
  if (frame->width != info_.width || frame->height != info_.height) {
    warn_once(
        "The frames get no results, because their size has changed since they were received. Put "
        "cudaipcoverlay before whatever scales or crops.");
    return nullptr;
  }
  return frame;
}

bool OverlayStream::wait_for_result(const FrameIdMeta& frame) {
  matcher_.move_to(frame.id, frame.clock_time);
  // The wait counts from when the frame was due, so that the waits of queued frames overlap.
  const Deadline due{std::chrono::nanoseconds(std::min(frame.clock_time, monotonic_ns()))};
  const Deadline deadline = due + std::chrono::milliseconds(settings_.max_wait_ms);
  for (Deadline until = kNoWait;;) {
    // It is asked first, so that a producer's last results are read before its going counts.
    const SubscriberStats stats = subscriber_->stats();
    const bool producer_has_gone = stats.transport && !stats.connected;
    if (!read_results(producer_has_gone ? kNoWait : until, frame.id.stream)) return false;
    const Deadline now = Clock::now();
    if (matcher_.is_settled() || now >= deadline || producer_has_gone) return true;
    until = std::min(deadline, now + element_time_limits::kResultsPoll);
  }
}

bool OverlayStream::read_results(Deadline until, uint64_t stream) {
  // A flood of results must not hold the frame for ever.
  for (uint32_t count = 0; count <= kQueuedResults; ++count) {
    const Received received = subscriber_->next(count == 0 ? until : kNoWait);
    if (received.kind == Received::Kind::Interrupted) return false;
    if (received.kind == Received::Kind::TimedOut) break;
    if (received.kind == Received::Kind::Frame) accept(received.frame, stream);
    if (!received.notice.empty()) post_warning(GST_ELEMENT(element_), received.notice);
  }
  return true;
}

void OverlayStream::accept(const Frame& received, uint64_t stream) {
  Result result{received.info()};
  if (!result.source) {
    return warn_once(
        "The results at \"" + printable(settings_.results) +
        "\" are left out, because they name no frame. Publish them with source=frame.");
  }
  if (received.format()->is_video()) {
    result.width = received.format()->video().width();
    result.height = received.format()->video().height();
  }
  results_of_other_streams_ = result.source.stream == stream ? 0 : results_of_other_streams_ + 1;
  matcher_.add(std::move(result));
  if (results_of_other_streams_ == kSuspiciousResults && counts_.matched == 0) {
    warn_once("The results at \"" + printable(settings_.results) +
              "\" are of other streams than these frames. Check both addresses.");
  }
}

void OverlayStream::attach_result(const FrameIdMeta& frame, GstBuffer* buffer) {
  const Result* own = matcher_.own();
  const Result* result = own != nullptr ? own : matcher_.held();
  if (result != nullptr && result->width != 0 &&
      (std::cmp_not_equal(result->width, frame.width) ||
       std::cmp_not_equal(result->height, frame.height))) {
    // An earlier result may well be from before the camera changed its size.
    if (result == own) {
      warn_once("The results at \"" + printable(settings_.results) +
                "\" are left out, because they are of pictures of another size. Scale back "
                "before the detector's cudaipcsink.");
    }
    result = nullptr;
  }
  ++(result == nullptr ? counts_.unmatched : result == own ? counts_.matched : counts_.held);
  if (result != nullptr) counts_.skipped_metas += read_metas(result->metas, buffer);
}

void OverlayStream::draw(GstBuffer* buffer, std::span<const Box> boxes) {
  const bool on_gpu = gst_buffer_n_memory(buffer) == 1 &&
                      gst_is_cuda_memory(gst_buffer_peek_memory(buffer, 0)) != FALSE;
  const WritableMap mapped(buffer, on_gpu);
  Picture picture{mapped.data(), on_gpu, layout_of(buffer, info_)};
  GstCudaMemory* memory = on_gpu ? GST_CUDA_MEMORY_CAST(mapped.memory()) : nullptr;
  // A copy that GStreamer has made need not lie as the buffer's GstVideoMeta says.
  if (on_gpu) picture.layout = layout_of(memory->info);
  if (!format_->fits(picture.layout)) {
    throw Error(Errc::InvalidArgument,
                "A buffer does not hold a whole picture at its strides and offsets. Check the caps "
                "and the GstVideoMeta.");
  }
  if (!on_gpu) return draw_boxes(*format_, picture, boxes, nullptr, nullptr);

  if (!gpu_ || gpu_->context() != gst_cuda_context_get_handle(memory->context)) {
    gpu_ = gpu_for(memory->context);
  }
  // On the memory's own stream, the drawing follows the writing.
  CUstream stream = gst_cuda_stream_get_handle(gst_cuda_memory_get_stream(memory));
  draw_boxes(*format_, picture, boxes, gpu_.get(), stream);
  // As with a source's copies, whatever follows may read the buffer at once, on any stream.
  const Gpu::Scope scope(*gpu_);
  check_cuda(driver().cuStreamSynchronize(stream), "cuStreamSynchronize");
}

void OverlayStream::warn_once(const std::string& text) {
  if (warnings_.insert(text).second) post_warning(GST_ELEMENT(element_), text);
}

void OverlayStream::interrupt(bool interrupted) {
  if (subscriber_) subscriber_->interrupt(interrupted);
}

GstClockTime OverlayStream::latency() const {
  return subscriber_ ? settings_.max_wait_ms * GST_MSECOND : 0;
}

void OverlayStream::stop() {
  if (subscriber_) subscriber_->close();
}

Ref<GstStructure> OverlayStream::describe(const Counts& counts) {
  return Ref<GstStructure>(gst_structure_new(
      "cudaipcoverlay-stats", "matched", G_TYPE_UINT64, counts.matched.load(), "held",
      G_TYPE_UINT64, counts.held.load(), "unmatched", G_TYPE_UINT64, counts.unmatched.load(),
      "skipped-metas", G_TYPE_UINT64, counts.skipped_metas.load(), nullptr));
}

}  // namespace cudaipc::gst
