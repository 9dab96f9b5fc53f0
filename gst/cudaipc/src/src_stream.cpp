#include "cudaipc/src/src_stream.hpp"

#include <algorithm>
#include <thread>

#include "cuda/driver.hpp"
#include "cudaipc/common/element_time_limits.hpp"
#include "cudaipc/common/formats.hpp"
#include "cudaipc/common/logging.hpp"
#include "cudaipc/common/report.hpp"
#include "cudaipc/meta/events.hpp"
#include "cudaipc/meta/metas.hpp"
#include "cudaipc/meta/peer_text.hpp"
#include "cudaipc/src/autoplugger.hpp"

#define GST_CAT_DEFAULT source_category

namespace cudaipc::gst {
namespace {

constexpr size_t kMostEventsBeforeCaps = 1024;

// Frames were checked against the library's reading of the text, so GStreamer's must agree.
bool describe_same_frames(const GstCaps* caps, const StreamFormat& format) {
  const GstVideoInfo info = info_of(caps);
  if (!is_raw_video(format)) return format_of(caps).layout(false) == format.layout(false);
  const VideoFormat& video = format.video();
  return std::cmp_equal(info.width, video.width()) && std::cmp_equal(info.height, video.height()) &&
         GST_VIDEO_INFO_NAME(&info) == video.pixels().name;
}

const char* remedy_for_refused_caps(const StreamFormat& format) {
  if (!format.is_video()) return "They are not those of video: check the address.";
  if (format.video().pixels().is_bayer) return "Put bayer2rgb after the source.";
  if (!format.is_known_to_stock()) {
    return "Put videoconvert after the source, as GStreamer's CUDA elements take no grey formats.";
  }
  return "Put videoconvert and videoscale, or cudaconvertscale, after the source.";
}

Ref<GstCaps> caps_of(const StreamFormat& format) {
  Ref<GstCaps> caps = parse_caps(format.caps());
  if (caps && gst_caps_is_fixed(caps.get()) != FALSE && describe_same_frames(caps.get(), format)) {
    return caps;
  }
  throw Error(Errc::Protocol, "The producer's caps cannot be used: " + printable(format.caps()));
}

bool is_segment(const Ref<GstEvent>& event) {
  return GST_EVENT_TYPE(event.get()) == GST_EVENT_SEGMENT;
}

GstPadProbeReturn drop_allocation_query(GstPad* /*pad*/, GstPadProbeInfo* info, gpointer /*data*/) {
  const bool allocation =
      GST_QUERY_TYPE(gst_pad_probe_info_get_query(info)) == GST_QUERY_ALLOCATION;
  return allocation ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
}

}  // namespace

SourceStream::SourceStream(GstBaseSrc* source, const SourceSettings& settings,
                           SharedContext& contexts)
    : source_(source),
      contexts_(contexts),
      device_id_(settings.device_id),
      io_mode_(settings.io_mode),
      timestamps_(settings.timestamps),
      skips_frames_(settings.subscriber.max_rate != 0),
      subscriber_(options_from(settings)),
      pushes_(GST_BASE_SRC_PAD(source)),
      eos_request_(GST_BASE_SRC_PAD(source)),
      times_(settings.subscriber.delivery) {
  GstPad* pad = GST_BASE_SRC_PAD(source);
  allocation_query_filter_.emplace(pad, GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM, drop_allocation_query);
  if (settings.subscriber.delivery == Delivery::Lossless) {
    eos_watch_.emplace(pad, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, stop_at_eos, this);
  }
}

// GstBaseSrc sends EOS after num-buffers, on request, and when downstream ends or fails.
GstPadProbeReturn SourceStream::stop_at_eos(GstPad* /*pad*/, GstPadProbeInfo* info,
                                            gpointer stream) {
  if (GST_EVENT_TYPE(gst_pad_probe_info_get_event(info)) == GST_EVENT_EOS) {
    auto& self = *static_cast<SourceStream*>(stream);
    self.has_sent_eos_ = true;
    self.stop();
  }
  return GST_PAD_PROBE_OK;
}

SubscriberOptions SourceStream::options_from(const SourceSettings& settings) {
  SubscriberOptions options = settings.subscriber;
  options.wants_events = true;
  options.connect_on_first_read = true;
  options.choose_gpu = [this](int producer_device) { return device(producer_device)->gpu(); };
  return options;
}

const std::shared_ptr<Device>& SourceStream::device(int default_device) {
  if (!device_) device_ = contexts_.obtain(GST_ELEMENT(source_), device_id_, default_device);
  return device_;
}

GstFlowReturn SourceStream::create(GstBuffer** buffer) {
  pushes_.check_last_push(false);
  if (has_sent_eos_) return GST_FLOW_EOS;
  const GstFlowReturn flow = pending_buffer_ ? GST_FLOW_OK : make_buffer();
  const bool has_ended = flow != GST_FLOW_OK && flow != GST_FLOW_FLUSHING;
  if (!has_ended && eos_request_.is_pending()) return end_on_request();
  if (flow != GST_FLOW_OK) return flow;
  if (!has_pushed_segment()) push_segment_and_events();
  *buffer = gst_buffer_ref(pending_buffer_.get());
  return GST_FLOW_OK;
}

void SourceStream::resume() {
  subscriber_.interrupt(false);
  // A source that is stopped gives up its queue as well, and counts none of that as dropped.
  if (gst_pad_is_active(GST_BASE_SRC_PAD(source_)) != FALSE) pushes_.check_last_push(true);
}

void SourceStream::request_eos(Ref<GstEvent> eos) {
  eos_request_.set(std::move(eos));
  interrupt();
}

GstFlowReturn SourceStream::end_on_request() {
  if (pending_buffer_ || frame_) pushes_.count_lost_frame();
  pending_buffer_.reset();
  frame_.release();
  return GST_FLOW_EOS;
}

// The first create() after a pause follows a resume(), which may have undone a newer interrupt().
// So these are checked before each wait, too.
bool SourceStream::must_stop_waiting() const {
  return is_flushing(GST_BASE_SRC_PAD(source_)) || eos_request_.is_pending();
}

void SourceStream::stop() noexcept {
  eos_watch_.reset();
  frame_.release();
  subscriber_.close();
}

GstFlowReturn SourceStream::make_buffer() {
  for (;;) {
    if (must_stop_waiting()) return GST_FLOW_FLUSHING;
    if (!buffers_.has_release_backlog()) break;
    std::this_thread::sleep_for(element_time_limits::kReleaseBacklogPoll);
  }
  GstFlowReturn flow = frame_ ? GST_FLOW_OK : receive_frame();
  if (flow == GST_FLOW_OK && (frame_.format() != format_ || !negotiated_))
    flow = negotiate_new_format();
  if (flow != GST_FLOW_OK) return flow;

  const FrameInfo& info = pending_info_ = frame_.info();
  after_gap_ = frame_.after_gap();
  Ref<GstBuffer> made = buffers_.make(std::move(frame_));
  made->offset = info.offset != kNone ? info.offset : info.index;
  made->offset_end = info.offset_end;
  GST_BUFFER_FLAG_SET(made.get(), info.flags & kStreamFlags);
  if (after_gap_) GST_BUFFER_FLAG_SET(made.get(), GST_BUFFER_FLAG_DISCONT);
  if (const unsigned skipped = info.metas.empty() ? 0 : read_metas(info.metas, made.get())) {
    GST_DEBUG_OBJECT(source_, "Skipping %u metas that cannot be restored", skipped);
    skipped_.metas += skipped;
  }
  pending_buffer_ = std::move(made);
  return GST_FLOW_OK;
}

GstFlowReturn SourceStream::receive_frame() {
  buffers_.prepare();
  for (;;) {
    Received received = subscriber_.next(kForever);
    switch (received.kind) {
      case Received::Kind::Frame:
        frame_ = std::move(received.frame);
        return GST_FLOW_OK;
      case Received::Kind::Event:
        on_event(received.event);
        break;
      case Received::Kind::Notice:
        post_warning(GST_ELEMENT(source_), received.notice);
        break;
      case Received::Kind::EndOfStream:
        return GST_FLOW_EOS;
      case Received::Kind::Interrupted:
      case Received::Kind::TimedOut:
        return GST_FLOW_FLUSHING;
    }
  }
}

void SourceStream::on_event(const Event& event) {
  Ref<GstEvent> restored(read_event(event));
  if (!restored) return skip_event("it is malformed, or of a kind that does not cross");
  if (is_segment(restored) && timestamps_ == Timestamps::Clock) return;
  if (is_segment(restored)) segment_.reset(gst_event_ref(restored.get()));
  if (pushed_first_segment_) {
    if (!has_pushed_segment()) push_segment_and_events();
    push_event(std::move(restored));
  } else if (events_.size() < kMostEventsBeforeCaps) {
    events_.push_back(std::move(restored));
  } else if (!is_segment(restored)) {
    skip_event("too many came before the first frame");
  }
}

void SourceStream::push_event(Ref<GstEvent> event) {
  GstPad* pad = GST_BASE_SRC_PAD(source_);
  const bool is_sent_again = is_segment(event);
  if (gst_pad_push_event(pad, event.release()) == FALSE && !is_sent_again && is_flushing(pad)) {
    skip_event("it came during a flush");
  }
}

void SourceStream::skip_event(const char* reason) {
  GST_WARNING_OBJECT(source_, "Skipping an event of the producer's, because %s", reason);
  ++skipped_.events;
}

// A flush takes the segment off the pad, and GstBaseSrc would put its own in the producer's place.
bool SourceStream::has_pushed_segment() const {
  return pushed_first_segment_ &&
         (!segment_ ||
          Ref<GstEvent>(gst_pad_get_sticky_event(GST_BASE_SRC_PAD(source_), GST_EVENT_SEGMENT, 0)));
}

// GstBaseSrc would push its segment only after create(), but the producer's events must follow the
// segment and precede the frame.
void SourceStream::push_segment_and_events() {
  GstSegment open_ended;
  gst_segment_init(&open_ended, GST_FORMAT_TIME);
  const GstSegment* first = &open_ended;
  if (segment_) gst_event_parse_segment(segment_.get(), &first);
  gst_base_src_push_segment(source_, first);
  // GstBaseSrc would end the stream at the segment's stop, although the producer may seek and go
  // on.
  GST_OBJECT_LOCK(source_);
  source_->segment = open_ended;
  GST_OBJECT_UNLOCK(source_);
  for (auto& event : std::exchange(events_, {})) {
    if (!is_segment(event)) push_event(std::move(event));
  }
  pushed_first_segment_ = true;
}

GstFlowReturn SourceStream::negotiate_new_format() {
  Ref<GstCaps> caps = caps_of(*frame_.format());
  {
    const std::lock_guard lock(caps_mutex_);
    caps_.swap(caps);
  }
  format_ = frame_.format();
  frames_on_gpu_ = frame_.picture().on_gpu;
  const SubscriberStats stats = subscriber_.stats();
  from_stock_ = stats.stock;
  if (std::exchange(reconnects_, stats.reconnects) != stats.reconnects) {
    producer_clock_ = stats.knows_producer_clock ? std::nullopt : std::optional(ProducerClock());
  }
  negotiated_ = gst_base_src_negotiate(source_) != FALSE;
  if (negotiated_) return GST_FLOW_OK;
  if (is_flushing(GST_BASE_SRC_PAD(source_))) return GST_FLOW_FLUSHING;
  GST_ELEMENT_ERROR(source_, CORE, NEGOTIATION,
                    ("Downstream does not accept the producer's caps: %s. %s",
                     printable(format_->caps()).c_str(), remedy_for_refused_caps(*format_)),
                    (nullptr));
  return GST_FLOW_NOT_NEGOTIATED;
}

// The stream's caps in one kind of memory, if downstream takes them.
Ref<GstCaps> SourceStream::accepted_caps(bool cuda) const {
  if (cuda && format_->is_empty()) return nullptr;
  GstPad* pad = GST_BASE_SRC_PAD(source_);
  Ref<GstCaps> ours = with_memory(caps_.get(), cuda);
  const Ref<GstCaps> theirs(gst_pad_peer_query_caps(pad, ours.get()));
  Ref<GstCaps> common(gst_caps_intersect_full(ours.get(), theirs.get(), GST_CAPS_INTERSECT_FIRST));
  if (gst_caps_is_empty(common.get()) != FALSE || (cuda && !why_no_gpu().empty())) return nullptr;
  if (gst_pad_peer_query_accept_caps(pad, ours.get()) != FALSE) return ours;
  // Downstream insists on a field that the producer left out.
  return Ref<GstCaps>(gst_caps_fixate(common.release()));
}

bool SourceStream::negotiate() {
  if (!format_) return true;
  allocation_query_filter_.reset();
  const bool prefers_cuda = autoplugger_needs_cuda(GST_ELEMENT(source_)).value_or(frames_on_gpu_);
  Ref<GstCaps> caps = accepted_caps(prefers_cuda);
  if (!caps) caps = accepted_caps(!prefers_cuda);
  if (!caps) return false;
  if (is_cuda(caps.get()) != frames_on_gpu_) {
    GST_INFO_OBJECT(source_, "Downstream does not take the frames in %s memory, where they are",
                    frames_on_gpu_ ? "CUDA" : "system");
  }
  GST_INFO_OBJECT(source_, "Negotiated %" GST_PTR_FORMAT, caps.get());
  buffers_.set_output(
      {info_of(caps.get()), is_cuda(caps.get()) ? device(0) : nullptr, io_mode_ == IoMode::Import},
      *format_);
  buffers_.set_reads_video_meta(false);
  return gst_base_src_set_caps(source_, caps.get()) != FALSE;
}

void SourceStream::decide_allocation(GstQuery* query) {
  buffers_.set_reads_video_meta(
      gst_query_find_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr) != FALSE);
  // Otherwise GstBaseSrc would fill a pool that nobody uses.
  while (gst_query_get_n_allocation_pools(query) > 0)
    gst_query_remove_nth_allocation_pool(query, 0);
}

// Times are set this late because the buffer may have waited through a pause.
void SourceStream::stamp_before_push(GstBuffer* buffer) {
  pending_buffer_.reset();
  const FrameInfo& info = pending_info_;
  pushes_.expect_push();
  const bool follows_flush_or_loss = pushes_.take_gap();
  if (follows_flush_or_loss) GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DISCONT);
  buffer->duration = info.duration;
  // GStreamer's own cudaipcsink sends only the clock time.
  if (timestamps_ == Timestamps::Original && !from_stock_) {
    buffer->pts = info.pts;
    buffer->dts = info.dts;
    return;
  }
  buffer->pts = running_time_for(info, follows_flush_or_loss || (after_gap_ && !skips_frames_));
  if (times_.has_just_begun()) GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DISCONT);
  if (info.dts != kNone && info.pts != kNone) {
    const uint64_t lead = info.pts - std::min(info.pts, info.dts);
    buffer->dts = buffer->pts - std::min(buffer->pts, lead);
  }
}

GstClockTime SourceStream::running_time_for(const FrameInfo& info, bool after_drop) {
  const uint64_t now = monotonic_ns();
  uint64_t clock_time = info.clock_time;
  if (producer_clock_) {
    const uint64_t old_lead = producer_clock_->lead();
    clock_time = producer_clock_->translate(clock_time, now);
    if (producer_clock_->lead() != old_lead) {
      GST_WARNING_OBJECT(source_,
                         "Moving the producer's times back by %" GST_TIME_FORMAT
                         ", because it seems to be in another time namespace",
                         GST_TIME_ARGS(producer_clock_->lead()));
    }
  }
  GstElement* element = GST_ELEMENT(source_);
  return times_.next({clock_time, info.duration, after_drop},
                     {now, clock_.origin(element), gst_element_get_base_time(element)});
}

Ref<GstCaps> SourceStream::possible_caps() const {
  const std::lock_guard lock(caps_mutex_);
  if (!caps_) return nullptr;
  Ref<GstCaps> caps = with_memory(caps_.get(), true);
  gst_caps_append(caps.get(), with_memory(caps_.get(), false).release());
  return caps;
}

Ref<GstStructure> SourceStream::stats_before_start() {
  return source_stats({}, 0, {});
}

Ref<GstStructure> SourceStream::stats() const {
  // It is read first, so that the subscriber's count includes all of these frames.
  const uint64_t lost = pushes_.lost();
  SubscriberStats stats = subscriber_.stats();
  stats.received -= lost;
  stats.dropped += lost;
  return source_stats(stats, buffers_.copies(), skipped_);
}

}  // namespace cudaipc::gst
