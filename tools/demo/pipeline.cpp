#include "demo/pipeline.hpp"

#include <cstdio>
#include <string_view>

#include "base/error.hpp"

namespace cudaipc::tools {
namespace {

Ref<GstStructure> ipc_stats(GstElement* element) {
  GstStructure* stats = nullptr;
  g_object_get(element, "ipc-stats", &stats, nullptr);
  return Ref<GstStructure>(stats);
}

Ref<GError> problem_in(GstMessage* message) {
  GError* error = nullptr;
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) {
    gst_message_parse_error(message, &error, nullptr);
  } else {
    gst_message_parse_warning(message, &error, nullptr);
  }
  return Ref<GError>(error);
}

}  // namespace

bool has_element(const char* name) {
  return Ref<GstElementFactory>(gst_element_factory_find(name)) != nullptr;
}

void set(GstElement* element, const char* property, const std::string& value) {
  const GParamSpec* specification =
      g_object_class_find_property(G_OBJECT_GET_CLASS(element), property);
  if (specification != nullptr && specification->value_type == G_TYPE_STRING) {
    // Parsing would take quotes and backslashes out of a file name.
    g_object_set(element, property, value.c_str(), nullptr);
  } else {
    gst_util_set_object_arg(G_OBJECT(element), property, value.c_str());
  }
}

uint64_t ipc_count(GstElement* element, const char* field) {
  guint64 count = 0;
  if (const auto stats = ipc_stats(element)) gst_structure_get_uint64(stats.get(), field, &count);
  return count;
}

std::string ipc_transport(GstElement* element) {
  const auto stats = ipc_stats(element);
  const char* name = stats ? gst_structure_get_string(stats.get(), "transport") : nullptr;
  return name != nullptr ? name : "unknown";
}

Pipeline::Pipeline() {
  gst_init(nullptr, nullptr);
  pipeline_.reset(GST_ELEMENT(gst_object_ref_sink(gst_pipeline_new(nullptr))));
  bus_.reset(gst_element_get_bus(pipeline_.get()));
}

GstElement* Pipeline::add(const char* factory) {
  GstElement* element = gst_element_factory_make(factory, nullptr);
  if (element == nullptr) {
    throw std::runtime_error(std::string("GStreamer has no ") + factory + " element. " +
                             (std::string_view(factory).starts_with("cudaipc")
                                  ? "Add the folder of libgstcudaipc.so to GST_PLUGIN_PATH."
                                  : "Install GStreamer's base, good and bad plugins."));
  }
  gst_bin_add(GST_BIN(pipeline_.get()), element);
  return element;
}

GstElement* Pipeline::add_filter(const std::string& caps) {
  GstElement* filter = add("capsfilter");
  set(filter, "caps", caps);
  return filter;
}

void Pipeline::link(const std::vector<GstElement*>& chain) {
  for (size_t i = 1; i < chain.size(); ++i) {
    if (!gst_element_link(chain[i - 1], chain[i])) {
      throw std::runtime_error(std::string(GST_OBJECT_NAME(chain[i - 1])) + " gives nothing that " +
                               GST_OBJECT_NAME(chain[i]) + " takes.");
    }
  }
}

void Pipeline::watch_buffers(GstElement* element, const char* pad, BufferWatcher watcher) {
  watches_.push_back({.pipeline = this, .watcher = std::move(watcher)});
  const Ref<GstPad> watched(gst_element_get_static_pad(element, pad));
  gst_pad_add_probe(watched.get(), GST_PAD_PROBE_TYPE_BUFFER, on_buffer, &watches_.back(), nullptr);
}

GstPadProbeReturn Pipeline::on_buffer(GstPad* pad, GstPadProbeInfo* info, gpointer watch) {
  const auto& [pipeline, watcher] = *static_cast<Watch*>(watch);
  try {
    watcher(GST_PAD_PROBE_INFO_BUFFER(info), Ref<GstCaps>(gst_pad_get_current_caps(pad)).get());
  } catch (const std::exception& error) {
    pipeline->fail(error.what());
  }
  return GST_PAD_PROBE_OK;
}

void Pipeline::play() {
  if (gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE) {
    poll_end(0);
    throw std::runtime_error("The pipeline did not start. GST_DEBUG=3 shows why.");
  }
}

void Pipeline::stop() {
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
}

bool Pipeline::poll_end(GstClockTime timeout) {
  constexpr auto kWanted =
      static_cast<GstMessageType>(GST_MESSAGE_ERROR | GST_MESSAGE_WARNING | GST_MESSAGE_EOS);
  while (const Ref<GstMessage> message{
      gst_bus_timed_pop_filtered(bus_.get(), ended_ ? 0 : timeout, kWanted)}) {
    const bool is_warning = message->type == GST_MESSAGE_WARNING;
    if (message->type == GST_MESSAGE_ERROR) {
      throw std::runtime_error(problem_in(message.get())->message);
    }
    if (!is_warning) {
      ended_ = true;
    } else {
      std::fprintf(stderr, "warning: %s\n", printable(problem_in(message.get())->message).c_str());
    }
  }
  return ended_;
}

void Pipeline::fail(const char* text) {
  const Ref<GError> error(g_error_new_literal(GST_CORE_ERROR, GST_CORE_ERROR_FAILED, text));
  gst_bus_post(bus_.get(),
               gst_message_new_error(GST_OBJECT(pipeline_.get()), error.get(), nullptr));
}

}  // namespace cudaipc::tools
