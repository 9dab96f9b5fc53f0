#include "cudaipc/sink/pacer.hpp"

#include <algorithm>

#include "cudaipc/common/refs.hpp"

namespace cudaipc::gst {
namespace {

GstClockTime lateness(GstBaseSink* sink, GstClockTime running_time) {
  const GstClockTime now = gst_element_get_current_running_time(GST_ELEMENT(sink));
  const GstClockTime due = running_time + gst_base_sink_get_latency(sink);
  return GST_CLOCK_TIME_IS_VALID(now) && now > due ? now - due : 0;
}

bool upstream_is_seekable(GstBaseSink* sink) {
  const Ref<GstQuery> query(gst_query_new_seeking(GST_FORMAT_TIME));
  gboolean seekable = FALSE;
  if (gst_pad_peer_query(GST_BASE_SINK_PAD(sink), query.get()) != FALSE) {
    gst_query_parse_seeking(query.get(), nullptr, &seekable, nullptr, nullptr);
  }
  return seekable != FALSE;
}

}  // namespace

void Pacer::start_from(GstBaseSink* sink, GstClockTime running_time) {
  if (!GST_CLOCK_TIME_IS_VALID(running_time)) return;
  gboolean live = FALSE;
  gst_base_sink_query_latency(sink, nullptr, &live, nullptr, nullptr);
  upstream_is_live_ = live != FALSE;
  // Without syncing, only a file has stood still. Any other stream catches up with its own times.
  if (gst_base_sink_get_sync(sink) == FALSE && (upstream_is_live_ || !upstream_is_seekable(sink)))
    return;
  delay_ = lateness(sink, running_time);
  last_running_time_ = running_time;
}

GstFlowReturn Pacer::wait(GstBaseSink* sink, GstBuffer* buffer, GstClockTime running_time) {
  if (delay_ == 0 || !GST_CLOCK_TIME_IS_VALID(running_time)) return GST_FLOW_OK;
  if (upstream_is_live_ && running_time > last_running_time_) {
    // A camera drops what we did not take, and goes on with fresh frames. Those must not wait.
    const GstClockTime step = running_time - last_running_time_;
    const GstClockTime usual = std::min<GstClockTime>(shortest_step_, 100 * GST_MSECOND);
    if (step > usual + (usual / 2)) delay_ = std::min(delay_, lateness(sink, running_time));
    shortest_step_ = std::min(shortest_step_, step);
  }
  if (GST_BUFFER_IS_DISCONT(buffer) && gst_base_sink_get_sync(sink) == FALSE) {
    // A leaky queue has dropped what a playing file gave meanwhile.
    delay_ = std::min(delay_, lateness(sink, running_time));
  }
  last_running_time_ = running_time;
  while (gst_base_sink_wait_clock(sink, running_time + delay_ + gst_base_sink_get_latency(sink),
                                  nullptr) == GST_CLOCK_UNSCHEDULED) {
    if (sink->flushing != FALSE) return GST_FLOW_FLUSHING;
    // A pause that falls into a clock wait is completed by prerolling again.
    const GstFlowReturn flow = gst_base_sink_do_preroll(sink, GST_MINI_OBJECT_CAST(buffer));
    if (flow != GST_FLOW_OK) return flow;
  }
  return GST_FLOW_OK;
}

}  // namespace cudaipc::gst
