#include "cudaipc/sink/error_watch.hpp"

#include <set>
#include <vector>

#include "base/error.hpp"

namespace cudaipc::gst {
namespace {

constexpr std::chrono::seconds kTimeToReact{5};

Ref<GstBus> top_level_bus(GstElement* element) {
  Ref<GstObject> top(GST_OBJECT(gst_object_ref(element)));
  while (GstObject* parent = gst_object_get_parent(top.get())) top.reset(parent);
  return Ref<GstBus>(GST_IS_ELEMENT(top.get()) ? gst_element_get_bus(GST_ELEMENT(top.get()))
                                               : nullptr);
}

// Whether data flows from `suspect` to `element`. The search passes through ghost pads.
bool feeds(GstObject* suspect, GstElement* element, std::set<GstElement*>& visited) {
  if (!visited.insert(element).second) return false;
  if (gst_object_has_as_ancestor(suspect, GST_OBJECT(element)) != FALSE) return true;
  std::vector<Ref<GstPad>> peers;
  gst_element_foreach_sink_pad(
      element,
      [](GstElement*, GstPad* pad, gpointer found) -> gboolean {
        static_cast<decltype(peers)*>(found)->emplace_back(gst_pad_get_peer(pad));
        return TRUE;
      },
      &peers);
  for (Ref<GstPad>& peer : peers) {
    while (peer && GST_IS_PROXY_PAD(peer.get())) {
      const Ref<GstProxyPad> other_side(gst_proxy_pad_get_internal(GST_PROXY_PAD(peer.get())));
      peer.reset(other_side ? gst_pad_get_peer(GST_PAD(other_side.get())) : nullptr);
    }
    const Ref<GstElement> upstream(peer ? gst_pad_get_parent_element(peer.get()) : nullptr);
    if (upstream && feeds(suspect, upstream.get(), visited)) return true;
  }
  return false;
}

}  // namespace

ErrorWatch::ErrorWatch(const std::shared_ptr<WeakElement>& sink)
    : bus_(top_level_bus(sink->get().get())) {
  seen_->watcher = sink;
  if (!bus_) return;
  gst_bus_enable_sync_message_emission(bus_.get());
  handler_ = g_signal_connect_data(
      bus_.get(), "sync-message::error", G_CALLBACK(on_error), new std::shared_ptr<Seen>(seen_),
      [](gpointer data, GClosure*) { delete static_cast<std::shared_ptr<Seen>*>(data); },
      GConnectFlags{});
}

ErrorWatch::~ErrorWatch() {
  if (!bus_) return;
  g_signal_handler_disconnect(bus_.get(), handler_);
  gst_bus_disable_sync_message_emission(bus_.get());
}

void ErrorWatch::on_error(GstBus* /*bus*/, GstMessage* message, gpointer data) {
  Seen& seen = **static_cast<std::shared_ptr<Seen>*>(data);
  GError* parsed = nullptr;
  gst_message_parse_error(message, &parsed, nullptr);
  const Ref<GError> error(parsed);
  const auto sink = seen.watcher->get();
  std::set<GstElement*> visited;
  const bool is_upstream =
      sink && message->src != nullptr && feeds(message->src, sink.get(), visited);
  const std::lock_guard lock(seen.mutex);
  if (seen.any && seen.is_upstream) return;
  seen.frames_followed = false;
  seen.time = Clock::now();
  seen.seqnum = gst_util_seqnum_next();
  // The first error is the cause, and later ones often only its echo.
  if (seen.any && !is_upstream) return;
  seen.is_upstream = is_upstream;
  const std::string what =
      printable(std::string(GST_MESSAGE_SRC_NAME(message)) + ": " + error->message);
  // An upstream error after another's may be a cause of its own, or an echo through a tee.
  seen.text = seen.any.exchange(true) ? seen.text + " Then one in " + what
                                      : "Its pipeline had an error in " + what;
}

std::string ErrorWatch::error() const {
  const std::lock_guard lock(seen_->mutex);
  return seen_->any ? seen_->text : "";
}

void ErrorWatch::on_frame() {
  if (!seen_->any) return;
  // The frames in a queue still come after the error that cut off their stream.
  const std::lock_guard lock(seen_->mutex);
  if (seen_->is_upstream) return;
  seen_->frames_followed = true;
  if (Clock::now() - seen_->time > kTimeToReact) seen_->any = false;
}

void ErrorWatch::on_eos() {
  const std::lock_guard lock(seen_->mutex);
  if (seen_->frames_followed) seen_->any = false;
}

void ErrorWatch::on_restart(GstEvent* event) {
  const std::lock_guard lock(seen_->mutex);
  // A stream-start may have waited in a queue while the error came. A flush has the number of its
  // seek, and never waits.
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP ||
      gst_util_seqnum_compare(gst_event_get_seqnum(event), seen_->seqnum) > 0) {
    seen_->any = false;
  }
}

}  // namespace cudaipc::gst
