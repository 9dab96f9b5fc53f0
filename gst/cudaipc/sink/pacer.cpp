#include "cudaipc/sink/pacer.hpp"

#include "cudaipc/common/logging.hpp"
#include "cudaipc/common/refs.hpp"

#define GST_CAT_DEFAULT sink_category

namespace cudaipc::gst {
namespace {

using Upstream = FrameSchedule::Upstream;

FrameSchedule::SinkTiming timing_of(GstBaseSink* sink) {
  return {.latency = gst_base_sink_get_latency(sink),
          .ts_offset = gst_base_sink_get_ts_offset(sink),
          .render_delay = gst_base_sink_get_render_delay(sink),
          .syncs = gst_base_sink_get_sync(sink) != FALSE};
}

std::optional<uint64_t> current_running_time(GstBaseSink* sink) {
  const GstClockTime now = gst_element_get_current_running_time(GST_ELEMENT(sink));
  return GST_CLOCK_TIME_IS_VALID(now) ? std::optional(now) : std::nullopt;
}

Upstream upstream_of(GstBaseSink* sink) {
  gboolean live = FALSE;
  gst_base_sink_query_latency(sink, nullptr, &live, nullptr, nullptr);
  if (live != FALSE) return Upstream::Live;
  const Ref<GstQuery> query(gst_query_new_seeking(GST_FORMAT_TIME));
  gboolean seekable = FALSE;
  if (gst_pad_peer_query(GST_BASE_SINK_PAD(sink), query.get()) != FALSE) {
    gst_query_parse_seeking(query.get(), nullptr, &seekable, nullptr, nullptr);
  }
  return seekable != FALSE ? Upstream::Seekable : Upstream::Other;
}

}  // namespace

void Pacer::start_from(GstClockTime running_time) {
  if (!GST_CLOCK_TIME_IS_VALID(running_time)) return;
  const Upstream upstream = upstream_of(sink_);
  schedule_.start_from(running_time, current_running_time(sink_), timing_of(sink_), upstream);
  GST_INFO_OBJECT(sink_, "After the wait for consumers, the stream is delayed by %" GST_TIME_FORMAT,
                  GST_TIME_ARGS(schedule_.delay()));
}

GstFlowReturn Pacer::wait(GstBuffer* buffer, GstClockTime running_time) {
  // Without a delay, GstBaseSink has already waited long enough.
  if (schedule_.delay() == 0 || !GST_CLOCK_TIME_IS_VALID(running_time)) return GST_FLOW_OK;
  schedule_.advance(running_time, GST_BUFFER_IS_DISCONT(buffer), current_running_time(sink_),
                    timing_of(sink_));
  while (gst_base_sink_wait_clock(sink_, schedule_.send_time(running_time, timing_of(sink_)),
                                  nullptr) == GST_CLOCK_UNSCHEDULED) {
    if (sink_->flushing != FALSE) return GST_FLOW_FLUSHING;
    // A pause that interrupts a clock wait completes only when the sink has prerolled again.
    const GstFlowReturn flow = gst_base_sink_do_preroll(sink_, GST_MINI_OBJECT_CAST(buffer));
    if (flow != GST_FLOW_OK) return flow;
  }
  return GST_FLOW_OK;
}

GstClockTime Pacer::clock_time(GstClockTime running_time) {
  const auto origin = clock_.origin(GST_ELEMENT(sink_));
  if (!origin || !GST_CLOCK_TIME_IS_VALID(running_time)) return GST_CLOCK_TIME_NONE;
  return schedule_.clock_time(running_time, *origin, timing_of(sink_));
}

}  // namespace cudaipc::gst
