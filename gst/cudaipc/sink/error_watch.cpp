#include "cudaipc/sink/error_watch.hpp"

#include "base/error.hpp"
#include "cudaipc/common/element_time_limits.hpp"
#include "cudaipc/common/logging.hpp"
#include "cudaipc/common/topology.hpp"

#define GST_CAT_DEFAULT sink_category

namespace cudaipc::gst {
namespace {

Ref<GstBus> top_level_bus(GstElement* element) {
  const Ref<GstObject> top = top_level_of(element);
  return Ref<GstBus>(GST_IS_ELEMENT(top.get()) ? gst_element_get_bus(GST_ELEMENT(top.get()))
                                               : nullptr);
}

}  // namespace

ErrorWatch::ErrorWatch(const std::shared_ptr<WeakElement>& sink)
    : bus_(top_level_bus(sink->get().get())) {
  state_->sink = sink;
  if (!bus_) return;
  gst_bus_enable_sync_message_emission(bus_.get());
  handler_ = g_signal_connect_data(
      bus_.get(), "sync-message::error", G_CALLBACK(on_error),
      new std::shared_ptr<SharedState>(state_),
      [](gpointer data, GClosure*) { delete static_cast<std::shared_ptr<SharedState>*>(data); },
      GConnectFlags{});
}

ErrorWatch::~ErrorWatch() {
  if (!bus_) return;
  g_signal_handler_disconnect(bus_.get(), handler_);
  gst_bus_disable_sync_message_emission(bus_.get());
}

void ErrorWatch::on_error(GstBus* /*bus*/, GstMessage* message, gpointer data) {
  SharedState& state = **static_cast<std::shared_ptr<SharedState>*>(data);
  GError* parsed = nullptr;
  gst_message_parse_error(message, &parsed, nullptr);
  const Ref<GError> error(parsed);
  const auto sink = state.sink->get();
  const bool is_upstream = sink && message->src != nullptr && feeds(message->src, sink.get());
  GST_INFO_OBJECT(sink.get(), "Noticed an error %s: %s",
                  is_upstream ? "upstream" : "elsewhere in the pipeline", error->message);
  const std::lock_guard lock(state.mutex);
  if (state.has_error && state.is_upstream) return;
  state.frames_followed = false;
  state.time = Clock::now();
  state.seqnum = gst_util_seqnum_next();
  // The first error is the cause, and later ones are often only its consequences.
  if (state.has_error && !is_upstream) return;
  state.is_upstream = is_upstream;
  const std::string what =
      printable(std::string(GST_MESSAGE_SRC_NAME(message)) + ": " + error->message);
  // An upstream error after another's may be a cause of its own, or have spread through a tee.
  state.text = state.has_error.exchange(true) ? state.text + " Then one in " + what
                                              : "Its pipeline had an error in " + what;
}

std::string ErrorWatch::error() const {
  const std::lock_guard lock(state_->mutex);
  return state_->has_error ? state_->text : "";
}

void ErrorWatch::on_frame() {
  if (!state_->has_error) return;
  // The frames in a queue still come after the error that cut off their stream.
  const std::lock_guard lock(state_->mutex);
  if (state_->is_upstream) return;
  state_->frames_followed = true;
  if (Clock::now() - state_->time > element_time_limits::kErrorReaction) state_->has_error = false;
}

void ErrorWatch::on_eos() {
  const std::lock_guard lock(state_->mutex);
  if (state_->frames_followed) state_->has_error = false;
}

void ErrorWatch::on_restart(GstEvent* event) {
  const std::lock_guard lock(state_->mutex);
  // A stream-start may have waited in a queue while the error came, so its sequence number decides.
  // A flush never waits, and its number is that of its seek, which may be older than the error.
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP ||
      gst_util_seqnum_compare(gst_event_get_seqnum(event), state_->seqnum) > 0) {
    state_->has_error = false;
  }
}

}  // namespace cudaipc::gst
