#pragma once

#include <gst/base/gstbasesrc.h>

#include <deque>
#include <mutex>
#include <optional>

#include "cudaipc/common/clock_map.hpp"
#include "cudaipc/common/enums.hpp"
#include "cudaipc/common/pads.hpp"
#include "cudaipc/common/stats.hpp"
#include "cudaipc/src/eos_request.hpp"
#include "cudaipc/src/frame_buffers.hpp"
#include "cudaipc/src/producer_clock.hpp"
#include "cudaipc/src/push_tracker.hpp"
#include "cudaipc/src/timestamp_mapper.hpp"
#include "session/consumer/subscriber.hpp"

namespace cudaipc::gst {

// The values of the source's properties. The element's mutex guards them, and a stream copies them.
struct SourceSettings {
  SubscriberOptions subscriber;
  int device_id = -1;
  IoMode io_mode = IoMode::Copy;
  Timestamps timestamps = Timestamps::Clock;
  GstClockTime processing_deadline = 20 * GST_MSECOND;
};

// One run of a cudaipcsrc, from its start to its stop: it turns what a Subscriber receives into
// caps, buffers and events. The element owns it. The methods are grouped by the thread that calls
// them.
class SourceStream {
 public:
  SourceStream(GstBaseSrc* source, const SourceSettings& settings, SharedContext& contexts);

  // For the streaming thread.
  GstFlowReturn create(GstBuffer** buffer);
  // Sets the times of the buffer from create(), which GstBaseSrc is about to push.
  void stamp_before_push(GstBuffer* buffer);
  // Leaves the producer. Any thread may call it once the streaming thread has stopped.
  void stop() noexcept;
  bool negotiate();
  void decide_allocation(GstQuery* query);

  // For any thread.
  // Makes create() return, until resume(). That needs the pad's stream lock.
  void interrupt() { subscriber_.interrupt(true); }
  void resume();
  // Has the streaming thread end the stream with `eos`, without waiting for it.
  void request_eos(Ref<GstEvent> eos);
  // What the source can give now. Null until the first frame.
  [[nodiscard]] Ref<GstCaps> possible_caps() const;
  [[nodiscard]] Ref<GstStructure> stats() const;
  static Ref<GstStructure> stats_before_start();

 private:
  static GstPadProbeReturn stop_at_eos(GstPad* pad, GstPadProbeInfo* info, gpointer stream);

  SubscriberOptions options_from(const SourceSettings& settings);
  const std::shared_ptr<Device>& device(int default_device);
  GstFlowReturn make_buffer();
  GstFlowReturn end_on_request();
  [[nodiscard]] bool must_stop_waiting() const;
  GstClockTime running_time_for(const FrameInfo& info, bool after_drop);
  GstFlowReturn receive_frame();
  void on_event(const Event& event);
  void push_event(Ref<GstEvent> event);
  void skip_event(const char* reason);
  GstFlowReturn negotiate_new_format();
  [[nodiscard]] Ref<GstCaps> accepted_caps(bool cuda) const;
  [[nodiscard]] bool has_pushed_segment() const;
  void push_segment_and_events();

  GstBaseSrc* source_;
  SharedContext& contexts_;
  int device_id_;
  IoMode io_mode_;
  Timestamps timestamps_;
  bool skips_frames_;
  std::shared_ptr<Device> device_;
  Subscriber subscriber_;

  // The buffer from create(), kept until its push. GstBaseSrc throws its own reference away if the
  // pipeline was paused meanwhile, and calls create() again.
  Ref<GstBuffer> pending_buffer_;
  FrameInfo pending_info_;
  bool after_gap_ = false;
  Frame frame_;  // Kept here across a flush, so that it is not lost.
  FormatRef format_;
  bool frames_on_gpu_ = false;
  bool negotiated_ = false;
  // GstBaseSrc follows each negotiation with an allocation query, even one that had to leave the
  // caps for later, and many elements fail on a query without caps.
  std::optional<PadProbe> allocation_query_filter_;
  // A lossless source that reads no more must not hold its producer back.
  std::optional<PadProbe> eos_watch_;
  bool has_sent_eos_ = false;
  bool from_stock_ = false;
  mutable std::mutex caps_mutex_;
  Ref<GstCaps> caps_;

  // Events from before the first caps, which cannot be pushed yet.
  std::deque<Ref<GstEvent>> events_;
  Ref<GstEvent> segment_;  // The producer's newest segment.
  bool pushed_first_segment_ = false;
  PushTracker pushes_;
  EosRequest eos_request_;
  FrameBuffers buffers_;
  std::optional<uint64_t> reconnects_;           // As of the last new format.
  std::optional<ProducerClock> producer_clock_;  // Only where the library cannot convert times.
  ClockMap clock_;
  TimestampMapper times_;
  SkipCounts skipped_;
};

}  // namespace cudaipc::gst
