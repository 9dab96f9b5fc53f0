#include "cudaipc/src/eos_request.hpp"

namespace cudaipc::gst {

EosRequest::EosRequest(GstPad* pad)
    : probe_(pad, {GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, GST_PAD_PROBE_TYPE_EVENT_FLUSH}, on_event,
             this) {}

void EosRequest::set(Ref<GstEvent> eos) {
  const std::lock_guard lock(mutex_);
  eos_.swap(eos);
}

bool EosRequest::is_pending() const {
  const std::lock_guard lock(mutex_);
  return eos_ != nullptr;
}

GstPadProbeReturn EosRequest::on_event(GstPad* /*pad*/, GstPadProbeInfo* info, gpointer data) {
  auto& self = *static_cast<EosRequest*>(data);
  GstEvent* event = gst_pad_probe_info_get_event(info);
  const std::lock_guard lock(self.mutex_);
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_START) {
    self.eos_.reset();
  } else if (GST_EVENT_TYPE(event) == GST_EVENT_EOS && self.eos_) {
    // The application's event takes the place of GstBaseSrc's, so that its sequence number arrives.
    gst_event_unref(event);
    info->data = gst_event_ref(self.eos_.get());
  }
  return GST_PAD_PROBE_OK;
}

}  // namespace cudaipc::gst
