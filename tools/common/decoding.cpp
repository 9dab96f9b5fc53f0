#include "common/decoding.hpp"

#include <string_view>
#include <utility>

#include "common/file_check.hpp"
#include "common/terminal.hpp"

namespace cudaipc::tools {
namespace {

constexpr const char* kCudaCaps = "video/x-raw(memory:CUDAMemory)";

bool can_give(const char* element, const std::string& caps) {
  const Owned<GstElementFactory> factory(gst_element_factory_find(element));
  const Owned<GstCaps> wanted(gst_caps_from_string(caps.c_str()));
  return factory && gst_element_factory_can_src_any_caps(factory.get(), wanted.get());
}

// NVDEC if it takes this codec, profile and size, else the best of the rest, else "". decodebin
// would not do: it lets the decoder choose a kind of memory before the sink is linked.
std::string choose_decoder(GstCaps* caps) {
  GList* decoders = g_list_sort(
      gst_element_factory_list_get_elements(GST_ELEMENT_FACTORY_TYPE_DECODER, GST_RANK_MARGINAL),
      gst_plugin_feature_rank_compare_func);
  std::string best;
  for (const GList* node = decoders; node != nullptr; node = node->next) {
    const char* name = GST_OBJECT_NAME(node->data);
    if (!gst_element_factory_can_sink_any_caps(GST_ELEMENT_FACTORY(node->data), caps)) continue;
    if (can_give(name, kCudaCaps)) {
      best = name;
      break;
    }
    if (best.empty() && can_give(name, "video/x-raw")) best = name;
  }
  gst_plugin_feature_list_free(decoders);
  return best;
}

}  // namespace

Decoding::Decoding(Options options) : options_(std::move(options)) {
  check_video_file(options_.path);
  GstElement* source = pipeline_.add("filesrc");
  set(source, "location", options_.path);
  GstElement* parser = pipeline_.add("parsebin");
  Pipeline::link({source, parser});
  g_signal_connect(parser, "pad-added", G_CALLBACK(on_pad_added), this);

  sink_ = pipeline_.add("cudaipcsink2");
  set(sink_, "sync", "false");
  pipeline_.watch_buffers(sink_, "sink", [this](GstBuffer* buffer, GstCaps*) {
    ++frames_;
    if (GST_BUFFER_PTS_IS_VALID(buffer)) position_ = GST_BUFFER_PTS(buffer);
  });
}

void Decoding::on_pad_added(GstElement* /*parser*/, GstPad* pad, gpointer self) {
  auto& decoding = *static_cast<Decoding*>(self);
  try {
    Owned<GstCaps> caps(gst_pad_get_current_caps(pad));
    if (!caps) caps.reset(gst_pad_query_caps(pad, nullptr));
    if (gst_caps_get_size(caps.get()) == 0) return;
    const std::string_view type = gst_structure_get_name(gst_caps_get_structure(caps.get(), 0));
    const bool is_video = type.starts_with("video/") || type.starts_with("image/");
    if (is_video && !decoding.has_video_.exchange(true)) decoding.decode(pad, caps.get());
  } catch (const std::exception& error) {
    decoding.pipeline_.fail(error.what());
  }
}

void Decoding::decode(GstPad* pad, GstCaps* caps) {
  const std::string type = gst_structure_get_name(gst_caps_get_structure(caps, 0));
  std::vector<GstElement*> chain{pipeline_.add("queue")};
  bool on_gpu = false;
  if (type != "video/x-raw") {
    const std::string decoder = choose_decoder(caps);
    if (decoder.empty()) {
      throw std::runtime_error("GStreamer has no decoder for " + type + ", the video in " +
                               in_quotes(options_.path) + ". Install gst-libav.");
    }
    chain.push_back(pipeline_.add(decoder.c_str()));
    on_gpu = options_.to_gpu && can_give(decoder.c_str(), kCudaCaps);
    const std::scoped_lock lock(mutex_);
    decoder_ = decoder;
  }
  for (GstElement* element : add_conversion(on_gpu)) chain.push_back(element);

  // Linked first, so that the new elements find the sink's CUDA context as they start.
  Pipeline::link(chain);
  Pipeline::link({chain.back(), sink_});
  for (auto each = chain.rbegin(); each != chain.rend(); ++each) {
    gst_element_sync_state_with_parent(*each);
  }
  const Owned<GstPad> input(gst_element_get_static_pad(chain.front(), "sink"));
  gst_pad_link_full(pad, input.get(), GST_PAD_LINK_CHECK_NOTHING);
}

std::vector<GstElement*> Decoding::add_conversion(bool from_gpu) {
  const std::string format =
      options_.pixel_format.empty() ? "" : ",format=(string)" + options_.pixel_format;
  if (from_gpu && format.empty()) return {pipeline_.add_filter(kCudaCaps)};
  // nvcodec offers cudaconvert only where it finds NVRTC.
  if (from_gpu && can_give("cudaconvert", kCudaCaps + format)) {
    return {pipeline_.add("cudaconvert"), pipeline_.add_filter(kCudaCaps + format)};
  }
  GstElement* convert = pipeline_.add("videoconvert");
  set(convert, "n-threads", "0");
  // The first filter keeps a GPU decoder from handing its own memory through videoconvert.
  return {pipeline_.add_filter("video/x-raw"), convert,
          pipeline_.add_filter("video/x-raw" + format)};
}

void Decoding::play() {
  try {
    pipeline_.play();
  } catch (const PipelineError& error) {
    explain(error);
  }
}

bool Decoding::poll_end(GstClockTime timeout) {
  try {
    const bool ended = pipeline_.poll_end(timeout);
    if (ended && frames_ == 0) throw PipelineError("It holds no frames.", true);
    return ended;
  } catch (const PipelineError& error) {
    explain(error);
  }
}

void Decoding::explain(const PipelineError& error) const {
  if (!error.in_stream()) throw std::runtime_error(error.what());
  const char* verdict =
      has_video_ ? " could not be decoded: " : " holds no video that GStreamer can read: ";
  throw std::runtime_error(in_quotes(options_.path) + verdict + error.what());
}

double Decoding::progress() const {
  gint64 duration = 0;
  if (!gst_element_query_duration(sink_, GST_FORMAT_TIME, &duration) || duration <= 0) return -1;
  return static_cast<double>(position_) / static_cast<double>(duration);
}

std::string Decoding::decoder() const {
  const std::scoped_lock lock(mutex_);
  return decoder_;
}

}  // namespace cudaipc::tools
