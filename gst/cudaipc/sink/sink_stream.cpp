#include "cudaipc/sink/sink_stream.hpp"

#include <algorithm>
#include <thread>

#include "base/time_limits.hpp"
#include "cuda/driver.hpp"
#include "cudaipc/common/element_time_limits.hpp"
#include "cudaipc/common/formats.hpp"
#include "cudaipc/common/logging.hpp"
#include "cudaipc/common/pads.hpp"
#include "cudaipc/common/topology.hpp"
#include "cudaipc/element.hpp"
#include "cudaipc/memory/device_memory.hpp"
#include "cudaipc/memory/host_memory.hpp"
#include "cudaipc/meta/events.hpp"
#include "cudaipc/meta/frame_id_meta.hpp"
#include "cudaipc/meta/metas.hpp"
#include "cudaipc/sink/sink_pool.hpp"

#define GST_CAT_DEFAULT sink_category

namespace cudaipc::gst {
namespace {

using namespace element_time_limits;

// Past this many, held events are sent although consumers that join later will miss them.
constexpr size_t kMostHeldEvents = 256;

std::optional<Transport> transport_for(IpcMode mode) {
  if (mode == IpcMode::Auto) return std::nullopt;
  return static_cast<Transport>(mode);
}

// Whether another thread is within the sink now, with a frame or an event.
bool is_busy(GstBaseSink* sink) {
  GstPad* pad = GST_BASE_SINK_PAD(sink);
  if (GST_PAD_STREAM_TRYLOCK(pad) == FALSE) return true;
  GST_PAD_STREAM_UNLOCK(pad);
  return false;
}

// A pipeline keeps every prerolling sink in PAUSED until all of them have a frame. If a cudaipcsrc
// in it gets its frames from this sink, directly or by way of another process, the sink after that
// source never would.
bool preroll_may_deadlock(GstBaseSink* sink) {
  return std::ranges::any_of(find_in_pipeline(GST_ELEMENT(sink), source_type()),
                             [sink](const Ref<GstElement>& source) {
                               return !feeds(GST_OBJECT(source.get()), GST_ELEMENT(sink));
                             });
}

// How many frames the stream has left, if its duration and frame rate are known.
std::optional<uint64_t> frames_to_come(GstBaseSink* sink, const GstVideoInfo& info) {
  const GstSegment& segment = sink->segment;
  gint64 duration = -1;
  if (info.fps_n <= 0 || info.fps_d <= 0 || segment.format != GST_FORMAT_TIME ||
      gst_pad_peer_query_duration(GST_BASE_SINK_PAD(sink), GST_FORMAT_TIME, &duration) == FALSE ||
      duration <= 0 || std::cmp_less_equal(duration, segment.time)) {
    return std::nullopt;
  }
  const uint64_t left = std::min<uint64_t>(static_cast<uint64_t>(duration) - segment.time,
                                           segment.stop - segment.start);
  return gst_util_uint64_scale_round(left, static_cast<guint64>(info.fps_n),
                                     static_cast<guint64>(info.fps_d) * GST_SECOND);
}

}  // namespace

std::shared_ptr<SinkStream> SinkStream::start(GstBaseSink* sink, const SinkSettings& settings,
                                              SharedContext& contexts) {
  auto stream = std::make_shared<SinkStream>(sink, settings, contexts);
  if (stream->device_) {
    stream->device_->on_gpu_write = [weak = stream->weak_from_this()] {
      if (const auto self = weak.lock()) self->on_gpu_write();
    };
  }
  return stream;
}

SinkStream::SinkStream(GstBaseSink* sink, const SinkSettings& settings, SharedContext& contexts)
    : sink_(sink),
      weak_sink_(std::make_shared<WeakElement>(GST_ELEMENT(sink))),
      errors_(weak_sink_),
      wait_for_clients_(settings.wait_for_clients),
      lingers_(settings.linger),
      keeps_every_frame_(settings.publisher.history < 0),
      pacer_(sink) {
  PublisherOptions options = settings.publisher;
  if (settings.mode != IpcMode::Host && (settings.device_id >= 0 || why_no_gpu().empty())) {
    device_ = contexts.obtain(GST_ELEMENT(sink), settings.device_id, 0);
    options.gpu = device_->gpu();
  } else if (settings.mode != IpcMode::Host) {
    GST_INFO_OBJECT(sink, "No GPU can be used: %s", why_no_gpu().c_str());
  }
  const TransportChoice choice = choose_transport(transport_for(settings.mode), options.gpu);
  options.transport = choice.transport;
  options.on_clients_changed = [weak = weak_sink_] {
    weak->call_async(
        [](GstElement* element) { g_object_notify(G_OBJECT(element), "num-clients"); });
  };
  options.on_warning = [weak = weak_sink_](const std::string& text) {
    weak->call_async([text](GstElement* element) { post_warning(element, text); });
  };
  publisher_.emplace(std::move(options));
  GST_INFO_OBJECT(sink, "Sharing %s memory at %s", name_of(choice.transport),
                  printable(settings.publisher.address).c_str());
  if (!choice.fallback.empty()) post_warning(GST_ELEMENT(sink), choice.fallback);
  turned_async_off_ = gst_base_sink_is_async_enabled(sink) != FALSE && preroll_may_deadlock(sink);
  if (turned_async_off_) {
    // The pipeline has a live source, so it would not have waited for a preroll anyway.
    GST_INFO_OBJECT(sink,
                    "Running with async=false, because a cudaipcsrc in this pipeline may wait for "
                    "these frames");
    gst_base_sink_set_async_enabled(sink, FALSE);
  }
}

void SinkStream::set_caps(GstCaps* caps) {
  GST_INFO_OBJECT(sink_, "Negotiated %" GST_PTR_FORMAT, caps);
  copier_ = std::make_shared<BufferCopier>(format_of(caps), info_of(caps), device_);
  publisher_->set_format(copier_->format());
}

void SinkStream::propose_allocation(GstQuery* query) {
  GstCaps* caps = nullptr;
  gboolean needs_pool = FALSE;
  gst_query_parse_allocation(query, &caps, &needs_pool);
  gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
  if (caps == nullptr || needs_pool == FALSE || format_of(caps).is_empty()) return;
  if (is_cuda(caps) != (device_ != nullptr)) {
    GST_INFO_OBJECT(sink_, "Proposing no pool, as upstream's kind of memory must be copied anyway");
    return;
  }
  // nvcodec's decoders take a proposed pool and its stream without checking their context.
  if (const auto theirs = device_ ? peer_context(GST_BASE_SINK_PAD(sink_)) : nullptr;
      theirs && theirs.get() != device_->context()) {
    GST_WARNING_OBJECT(sink_,
                       "Proposing no pool, and so copying each frame, because upstream is in "
                       "another CUDA context, %" GST_PTR_FORMAT,
                       theirs.get());
    return;
  }
  const auto [pool, size] = make_sink_pool(shared_from_this(), caps);
  gst_query_add_allocation_pool(query, pool.get(), size, 0, 0);
  GST_INFO_OBJECT(sink_, "Proposing a pool of shared memory, with %u bytes a frame", size);
}

void SinkStream::forward(GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP) {
    pacer_.reset();
    errors_.on_restart(event);
    release_upstream_buffers();
  }
  if (GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START) {
    // The first one is no restart: an aggregator makes it late, perhaps after an input's error.
    if (had_first_frame_) errors_.on_restart(event);
    publisher_->forget_events(std::string(kPerStreamKeyPrefix));
  }
  if (!kind_crosses(event)) return;
  auto written = write_event(event);
  if (!written) {
    GST_WARNING_OBJECT(sink_, "Skipping an event that cannot be sent: %" GST_PTR_FORMAT, event);
    ++skipped_.events;
    return;
  }
  held_events_.push_back(std::move(*written));
  if (had_first_frame_ || wait_for_clients_ == 0 || held_events_.size() > kMostHeldEvents) {
    send_held_events();
  }
}

void SinkStream::release_upstream_buffers() {
  last_lent_.reset();
  publisher_->drop_deferred();
}

void SinkStream::send_held_events() {
  for (Event& event : std::exchange(held_events_, {})) publisher_->send_event(std::move(event));
}

// Calls `wait` until it is done. GstBaseSink interrupts it for a pause as well as for a flush or a
// stop, and after a pause it goes on. `rendered` is the buffer or event to preroll on meanwhile.
template <typename WaitFunction>
GstFlowReturn SinkStream::wait_through_pauses(gpointer rendered, const WaitFunction& wait) {
  GstFlowReturn flow = GST_FLOW_OK;
  while (flow == GST_FLOW_OK && wait() == Wait::Interrupted) {
    if ((interruptions_ & static_cast<unsigned>(Interruption::Unlock)) != 0) {
      flow = gst_base_sink_wait_preroll(sink_);
      continue;
    }
    GST_BASE_SINK_PREROLL_UNLOCK(sink_);
    std::this_thread::sleep_for(kPrerollLockPause);
    GST_BASE_SINK_PREROLL_LOCK(sink_);
    flow = sink_->flushing != FALSE
               ? GST_FLOW_FLUSHING
               : gst_base_sink_do_preroll(sink_, GST_MINI_OBJECT_CAST(rendered));
  }
  return flow;
}

GstFlowReturn SinkStream::before_first_frame(GstBuffer* buffer, GstClockTime running_time) {
  if (keeps_every_frame_) {
    if (const auto count = frames_to_come(sink_, copier_->info()))
      publisher_->expect_frames(*count);
  }
  if (publisher_->clients() < wait_for_clients_) {
    GST_INFO_OBJECT(sink_, "Holding the first frame for %u consumers", wait_for_clients_);
    const GstFlowReturn flow = wait_through_pauses(
        buffer, [this] { return publisher_->wait_for_clients(wait_for_clients_, kForever); });
    if (flow != GST_FLOW_OK) return flow;
    pacer_.start_from(running_time);
  }
  had_first_frame_ = true;
  send_held_events();
  return GST_FLOW_OK;
}

GstFlowReturn SinkStream::render(GstBuffer* buffer) {
  if (!copier_) return GST_FLOW_NOT_NEGOTIATED;
  const GstClockTime time = GST_BUFFER_PTS_IS_VALID(buffer) ? buffer->pts : buffer->dts;
  const GstClockTime running_time =
      sink_->segment.format == GST_FORMAT_TIME
          ? gst_segment_to_running_time(&sink_->segment, GST_FORMAT_TIME,
                                        std::max(time, sink_->segment.start))
          : GST_CLOCK_TIME_NONE;

  GstFlowReturn flow = had_first_frame_ ? pacer_.wait(buffer, running_time)
                                        : before_first_frame(buffer, running_time);
  if (flow == GST_FLOW_OK) {
    flow = wait_through_pauses(buffer, [this] { return publisher_->wait_for_room(kForever); });
  }
  if (flow != GST_FLOW_OK) return flow;
  errors_.on_frame();
  FrameInfo info = describe(buffer, running_time);
  if (!lend(buffer, info)) {
    last_lent_.reset();
    return copy(buffer, std::move(info));
  }
  last_lent_.reset(gst_base_sink_is_last_sample_enabled(sink_) != FALSE ? gst_buffer_ref(buffer)
                                                                        : nullptr);
  return GST_FLOW_OK;
}

FrameInfo SinkStream::describe(GstBuffer* buffer, GstClockTime running_time) {
  FrameInfo info;
  info.clock_time = pacer_.clock_time(running_time);
  info.pts = buffer->pts;
  info.dts = buffer->dts;
  info.duration = buffer->duration;
  info.offset = buffer->offset;
  info.offset_end = buffer->offset_end;
  info.flags = GST_BUFFER_FLAGS(buffer) & kStreamFlags;
  if (const FrameIdMeta* received = find_frame_id(buffer)) info.source = received->id;
  if (const SkippedMetas skipped = write_metas(buffer, info.metas); skipped.count > 0) {
    GST_DEBUG_OBJECT(sink_, "Skipping %u metas that cannot be sent", skipped.count);
    skipped_.metas += skipped.count;
    for (const auto& [name, warning] : skipped.warnings) {
      if (!warned_metas_.insert(name).second) continue;
      post_warning(GST_ELEMENT(sink_), warning + ". From now on, only skipped-metas counts this");
    }
  }
  return info;
}

bool SinkStream::lend(GstBuffer* buffer, FrameInfo& info) {
  OutgoingFrame frame;
  if (copier_->format().is_empty()) {
    frame.layout = copier_->checked_layout(buffer);
    frame.info = std::move(info);
    publisher_->publish(std::move(frame));
    return true;
  }
  if (gst_buffer_n_memory(buffer) != 1) return false;
  GstMemory* memory = gst_buffer_peek_memory(buffer, 0);
  frame.slot = device_ ? device_slot_of(memory) : host_slot_of(memory);
  if (!frame.slot || !publisher_->owns(*frame.slot) || memory->offset != 0) return false;

  frame.layout = copier_->checked_layout(buffer);
  // Another branch of a tee may later be the buffer's only owner. This makes it copy to write.
  g_atomic_int_or(&memory->mini_object.flags, GST_MEMORY_FLAG_READONLY);
  if (device_)
    frame.written =
        fence_after_writes(memory, publisher_->last_publish_was_fast() ? kShortWrite : 0us);
  frame.info = std::move(info);
  publisher_->publish(std::move(frame));
  GST_LOG_OBJECT(sink_, "Lent %" GST_PTR_FORMAT, buffer);
  lends_right_after_writes_ = Clock::now() - write_began_.load() < time_limits::kEarlyWakeLead;
  return true;
}

// Where frames come straight from their writer, consumers can wake up while the GPU writes.
void SinkStream::on_gpu_write() {
  write_began_ = Clock::now();
  if (lends_right_after_writes_.exchange(false)) publisher_->wake_early();
}

GstFlowReturn SinkStream::copy(GstBuffer* buffer, FrameInfo info) {
  // A bad buffer must fail here, even if its copy is deferred.
  const uint64_t size = copier_->checked_layout(buffer).size;
  OutgoingFrame frame;
  frame.layout = publisher_->layout_for(copier_->format());
  const bool lacks_rows = copier_->format().is_tensor() && size != frame.layout.size;
  const std::shared_ptr<GstBuffer> source = Ref<GstBuffer>(gst_buffer_ref(buffer));
  const auto copy_to = [copier = copier_, source](const Picture& to) {
    return copier->copy(source.get(), to);
  };
  if (!lacks_rows && publisher_->publish_deferred(info, copy_to)) {
    GST_LOG_OBJECT(sink_, "Not copying a frame that no consumer could read now");
    return GST_FLOW_OK;
  }
  GST_LOG_OBJECT(sink_, "Copying a frame that is not from the sink's pool: %" GST_PTR_FORMAT,
                 buffer);

  const GstFlowReturn flow = wait_through_pauses(buffer, [&] {
    while (
        !(frame.slot = publisher_->acquire(frame.layout.size, Clock::now() + kBudgetWaitSlice))) {
      if (interruptions_ != 0) return Wait::Interrupted;
    }
    return Wait::Done;
  });
  if (flow != GST_FLOW_OK) return flow;
  if (lacks_rows) frame.layout.size = size;
  frame.written = copy_to({frame.slot->data(), device_ != nullptr, frame.layout});
  frame.source = source;
  frame.info = std::move(info);
  frame.copied = true;
  publisher_->publish(std::move(frame));
  return GST_FLOW_OK;
}

GstFlowReturn SinkStream::finish(GstEvent* eos) {
  send_held_events();
  errors_.on_eos();
  publisher_->finish(errors_.error());
  return wait_through_pauses(eos, [this] { return publisher_->wait_until_delivered(kForever); });
}

void SinkStream::interrupt(Interruption why, bool interrupted) {
  const auto bit = static_cast<unsigned>(why);
  const std::lock_guard lock(interruptions_mutex_);
  interruptions_ = interrupted ? interruptions_ | bit : interruptions_ & ~bit;
  publisher_->interrupt(interruptions_ != 0);
}

std::shared_ptr<Slot> SinkStream::acquire_for(GstBufferPool* pool, uint64_t size) {
  if (device_) device_->pending_releases().poll();
  for (;;) {
    const auto element = weak_sink_->get();
    GstBaseSink* sink = GST_BASE_SINK(element.get());
    if (sink == nullptr) throw Error(Errc::Closed, "The sink has gone.");
    // A queue before a sink that is paused or waiting may fill the budget. No consumer is to blame
    // for that, so none is evicted to make room.
    const bool sink_is_busy = is_busy(sink);
    if (auto slot =
            sink_is_busy ? publisher_->acquire_spare(size) : publisher_->acquire(size, kNoWait)) {
      return slot;
    }
    if (GST_BUFFER_POOL_IS_FLUSHING(pool) || is_flushing(GST_BASE_SINK_PAD(sink))) return nullptr;
    std::this_thread::sleep_for(kPoolRetry);
  }
}

Ref<GstStructure> SinkStream::stats() const {
  return sink_stats(publisher_->stats(), skipped_);
}

Ref<GstStructure> SinkStream::stats_before_start() {
  return sink_stats(std::nullopt, {});
}

void SinkStream::stop() {
  if (turned_async_off_) gst_base_sink_set_async_enabled(sink_, TRUE);
  publisher_->close(errors_.error());
}

void SinkStream::fail(const std::exception& error) noexcept {
  if (failed_.exchange(true)) {
    GST_INFO("Not posting an error of a sink that has already failed. %s", error.what());
    return;
  }
  // Consumers are told first, because the application may answer the error by stopping the sink,
  // which they would take for EOS.
  publisher_->close(error.what());
  if (const auto sink = weak_sink_->get()) post_error(sink.get(), error);
}

}  // namespace cudaipc::gst
