#include "common/decoding.hpp"

#include <gst/video/video.h>

#include <utility>

#include "common/decoder_choice.hpp"
#include "common/file_check.hpp"
#include "common/parsing.hpp"
#include "common/terminal.hpp"

namespace cudaipc::tools {
namespace {

// The stream holds the demuxer's caps, while the pad may so far have only its parser's template.
Owned<GstCaps> stream_caps_of(GstPad* pad) {
  const Owned<GstStream> stream(gst_pad_get_stream(pad));
  Owned<GstCaps> caps(stream ? gst_stream_get_caps(stream.get()) : nullptr);
  if (caps && !gst_caps_is_fixed(caps.get())) caps.reset();
  return caps;
}

bool has_separate_alpha(GstPad* pad) {
  const Owned<GstCaps> caps = stream_caps_of(pad);
  gboolean alpha = FALSE;
  if (caps) gst_structure_get_boolean(gst_caps_get_structure(caps.get(), 0), "codec-alpha", &alpha);
  return alpha != FALSE;
}

// A hardware decoder takes only some profiles and sizes, which a parser's template leaves open.
Owned<GstCaps> narrowed_caps_of(GstPad* pad) {
  Owned<GstCaps> caps(gst_caps_copy(caps_of(pad).get()));
  const Owned<GstCaps> demuxed = stream_caps_of(pad);
  if (!demuxed || gst_caps_is_fixed(caps.get())) return caps;
  for (const char* field : {"profile", "width", "height"}) {
    const GValue* value = gst_structure_get_value(gst_caps_get_structure(demuxed.get(), 0), field);
    if (value != nullptr) gst_caps_set_value(caps.get(), field, value);
  }
  return caps;
}

bool holds_alpha(const std::string& pixel_format) {
  const GstVideoFormat format = gst_video_format_from_string(pixel_format.c_str());
  return format != GST_VIDEO_FORMAT_UNKNOWN &&
         GST_VIDEO_FORMAT_INFO_HAS_ALPHA(gst_video_format_get_info(format));
}

}  // namespace

Decoding::Decoding(Options options) : options_(std::move(options)) {
  check_video_file(options_.path);
  GstElement* parser = add_parser(pipeline_, options_.path);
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
    const std::string type = media_type(pad);
    if (type.starts_with("audio/")) decoding.has_audio_ = true;
    if (is_video(type) && !decoding.has_video_.exchange(true)) {
      decoding.decode(pad, narrowed_caps_of(pad).get());
    }
  } catch (const std::exception& error) {
    decoding.pipeline_.fail(error.what());
  }
}

void Decoding::decode(GstPad* pad, GstCaps* caps) {
  const std::string type = gst_structure_get_name(gst_caps_get_structure(caps, 0));
  std::vector<GstElement*> chain{pipeline_.add("queue")};
  bool on_gpu = false;
  if (type != "video/x-raw") {
    const std::string decoder =
        choose_decoder(caps, holds_alpha(options_.pixel_format) && has_separate_alpha(pad));
    if (decoder.empty()) {
      throw std::runtime_error("GStreamer has no decoder for " + type + ", the video in " +
                               in_quotes(options_.path) + ". " + decoder_remedy(type));
    }
    chain.push_back(pipeline_.add(decoder.c_str()));
    colours_.watch(chain.back());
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

GstElement* Decoding::add_converter(const char* factory) {
  GstElement* converter = pipeline_.add(factory);
  colours_.mend(converter);
  return converter;
}

std::vector<GstElement*> Decoding::add_conversion(bool from_gpu) {
  const std::string format =
      options_.pixel_format.empty() ? "" : ",format=(string)" + options_.pixel_format;
  if (from_gpu && format.empty()) return {pipeline_.add_filter(kCudaCaps)};
  // nvcodec offers cudaconvert only where it finds NVRTC.
  if (from_gpu && can_give("cudaconvert", kCudaCaps + format)) {
    return {add_converter("cudaconvert"), pipeline_.add_filter(kCudaCaps + format)};
  }
  GstElement* convert = add_converter("videoconvert");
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
  // The error would only say that nothing took the audio.
  if (has_audio_ && !has_video_) {
    throw std::runtime_error(in_quotes(options_.path) +
                             " holds no video that GStreamer can read, only audio.");
  }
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
