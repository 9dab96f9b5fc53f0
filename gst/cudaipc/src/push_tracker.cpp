#include "cudaipc/src/push_tracker.hpp"

#include <utility>

#include "cudaipc/common/logging.hpp"

#define GST_CAT_DEFAULT source_category

namespace cudaipc::gst {

PushTracker::PushTracker(GstPad* pad)
    : pad_(pad),
      probe_(pad, {GST_PAD_PROBE_TYPE_BUFFER, GST_PAD_PROBE_TYPE_EVENT_FLUSH}, on_probe, this) {}

GstPadProbeReturn PushTracker::on_probe(GstPad* /*pad*/, GstPadProbeInfo* info, gpointer data) {
  auto& self = *static_cast<PushTracker*>(data);
  if ((info->type & GST_PAD_PROBE_TYPE_BUFFER) != 0) {
    self.stage_ = Stage::Pushed;
  } else if (GST_EVENT_TYPE(gst_pad_probe_info_get_event(info)) == GST_EVENT_FLUSH_STOP) {
    self.has_gap_ = true;
  }
  return GST_PAD_PROBE_OK;
}

void PushTracker::check_last_push(bool was_interrupted) {
  const Stage stage = std::exchange(stage_, Stage::Idle);
  // Without an interruption, a buffer that never reached our probe was taken by the application's.
  if (stage == Stage::Idle || (stage == Stage::Expected && !was_interrupted)) return;
  const GstFlowReturn flow = gst_pad_get_last_flow_return(pad_);
  // These are the two failures after which a stream goes on.
  if (stage == Stage::Expected || flow == GST_FLOW_FLUSHING || flow == GST_FLOW_NOT_NEGOTIATED) {
    count_lost_frame();
  }
}

void PushTracker::count_lost_frame() {
  GST_INFO_OBJECT(pad_, "Counting a frame as dropped, because it never went downstream");
  ++lost_;
  has_gap_ = true;
}

}  // namespace cudaipc::gst
