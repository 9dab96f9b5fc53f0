#include "cudaipc/common/report.hpp"

#include "cudaipc/common/logging.hpp"

namespace cudaipc::gst {
namespace {

GstResourceError resource_error(Errc code, bool is_sink) {
  switch (code) {
    case Errc::InvalidArgument:
      return GST_RESOURCE_ERROR_SETTINGS;
    case Errc::Address:
    case Errc::Refused:
      return is_sink ? GST_RESOURCE_ERROR_OPEN_WRITE : GST_RESOURCE_ERROR_OPEN_READ;
    case Errc::AddressInUse:
      return GST_RESOURCE_ERROR_BUSY;
    case Errc::Permission:
      return GST_RESOURCE_ERROR_NOT_AUTHORIZED;
    case Errc::NoProducer:
    case Errc::Unavailable:
      return GST_RESOURCE_ERROR_NOT_FOUND;
    case Errc::ProducerLost:
    case Errc::Evicted:
    case Errc::Protocol:
      return GST_RESOURCE_ERROR_READ;
    case Errc::OutOfMemory:
      return GST_RESOURCE_ERROR_NO_SPACE_LEFT;
    default:
      return GST_RESOURCE_ERROR_FAILED;
  }
}

void post(GstElement* element, GstMessageType type, GstResourceError code, const char* text) {
  GST_CAT_LEVEL_LOG(element->numsinkpads > 0 ? sink_category : source_category,
                    type == GST_MESSAGE_ERROR ? GST_LEVEL_ERROR : GST_LEVEL_WARNING, element, "%s",
                    text);
  gst_element_message_full(element, type, GST_RESOURCE_ERROR, code, g_utf8_make_valid(text, -1),
                           nullptr, "cudaipc", "", 0);
}

}  // namespace

void post_error(GstElement* element, const std::exception& error) noexcept {
  const auto* ours = dynamic_cast<const Error*>(&error);
  post(element, GST_MESSAGE_ERROR,
       resource_error(ours != nullptr ? ours->code() : Errc::System, element->numsinkpads > 0),
       error.what());
}

void post_warning(GstElement* element, const std::string& text) noexcept {
  post(element, GST_MESSAGE_WARNING, GST_RESOURCE_ERROR_FAILED, text.c_str());
}

void WeakElement::call_async(std::function<void(GstElement*)> task) const {
  using Task = decltype(task);
  const auto element = get();
  if (!element) return;
  // The replacement for this call exists only from GStreamer 1.28 on.
  G_GNUC_BEGIN_IGNORE_DEPRECATIONS
  gst_element_call_async(
      element.get(), [](GstElement* self, gpointer data) { (*static_cast<Task*>(data))(self); },
      new Task(std::move(task)), [](gpointer data) { delete static_cast<Task*>(data); });
  G_GNUC_END_IGNORE_DEPRECATIONS
}

}  // namespace cudaipc::gst
