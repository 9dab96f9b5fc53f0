#pragma once

#include <gst/base/gstbasesrc.h>

#include <deque>
#include <mutex>
#include <optional>

#include "cudaipc/common/clock_map.hpp"
#include "cudaipc/common/enums.hpp"
#include "cudaipc/common/pads.hpp"
#include "cudaipc/common/stats.hpp"
#include "cudaipc/src/frame_buffers.hpp"
#include "session/consumer/subscriber.hpp"

namespace cudaipc::gst {

struct SourceSettings {
  SubscriberOptions subscriber;
  int device_id = -1;
  IoMode io_mode = IoMode::Copy;
  Timestamps timestamps = Timestamps::Clock;
  GstClockTime processing_deadline = 20 * GST_MSECOND;
};

// A cudaipcsrc from its start to its stop.
class SourceStream {
 public:
  SourceStream(GstBaseSrc* source, const SourceSettings& settings, ContextShare& contexts);

  // For the streaming thread.
  GstFlowReturn create(GstBuffer** buffer);
  // The buffer from create() is on its way downstream.
  void confirm_buffer(GstBuffer* buffer);
  // Leaves the producer. Also for the thread that has stopped the streaming thread.
  void stop() noexcept;
  bool negotiate();
  void decide_allocation(GstQuery* query);

  // For any thread.
  [[nodiscard]] Subscriber& subscriber() { return subscriber_; }
  // What the source can give now. Null until the first frame.
  [[nodiscard]] Ref<GstCaps> possible_caps() const;
  [[nodiscard]] Ref<GstStructure> stats() const;
  static Ref<GstStructure> stats_before_start();

 private:
  static GstPadProbeReturn stop_at_eos(GstPad* pad, GstPadProbeInfo* info, gpointer stream);

  SubscriberOptions options_from(const SourceSettings& settings);
  const std::shared_ptr<Device>& device(int default_device);
  GstFlowReturn make_buffer();
  GstFlowReturn receive_frame();
  void on_event(const Event& event);
  GstFlowReturn adopt_format();
  [[nodiscard]] Ref<GstCaps> agree_on(bool cuda) const;
  [[nodiscard]] bool is_open() const;
  void open_stream();

  GstBaseSrc* source_;
  ContextShare& contexts_;
  int device_id_;
  IoMode io_mode_;
  Timestamps timestamps_;
  bool skips_frames_;
  std::shared_ptr<Device> device_;
  Subscriber subscriber_;

  // GstBaseSrc throws a buffer away if the pipeline was paused while it was being made.
  Ref<GstBuffer> unconfirmed_;
  FrameInfo unconfirmed_info_;
  bool after_gap_ = false;
  Frame frame_;  // Kept here across a flush, so that it is not lost.
  FormatRef format_;
  bool frames_on_gpu_ = false;
  bool negotiated_ = false;
  // GstBaseSrc follows each negotiation with an allocation query, even one that had to leave the
  // caps for later, and many elements fail on a query without caps.
  std::optional<PadProbe> early_queries_;
  // A lossless source that reads no more must not hold its producer back.
  std::optional<PadProbe> eos_watch_;
  bool has_sent_eos_ = false;
  bool from_stock_ = false;
  mutable std::mutex caps_mutex_;
  Ref<GstCaps> caps_;

  // Events wait here while they cannot be pushed: before the first caps.
  std::deque<Ref<GstEvent>> events_;
  Ref<GstEvent> segment_;  // The producer's newest.
  bool opened_ = false;
  FrameBuffers buffers_;
  TimestampMapper times_;
  Skipped skipped_;
};

}  // namespace cudaipc::gst
