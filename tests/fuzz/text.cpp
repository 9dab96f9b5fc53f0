// A peer's caps, events and metas, on their way into GStreamer. The first byte says which.
#include <gst/video/video.h>

#include "base/byte_codec.hpp"
#include "cudaipc/meta/events.hpp"
#include "cudaipc/meta/metas.hpp"
#include "cudaipc/meta/peer_text.hpp"
#include "format/meta_binary.hpp"
#include "format/meta_records.hpp"
#include "format/video_format.hpp"
#include "targets.hpp"

namespace cudaipc::fuzz {
namespace {

using gst::Ref;

bool start_gstreamer() {
  g_setenv("GST_REGISTRY_DISABLE", "yes", TRUE);
  gst_init(nullptr, nullptr);
  g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
  // It warns of a value that it does not know, such as a newer multiview-mode, and goes on.
  g_log_set_handler(
      "GStreamer-Video", G_LOG_LEVEL_WARNING, [](auto*, auto, auto*, auto) {}, nullptr);
  return true;
}

void use_caps(std::string_view text) {
  const Ref<GstCaps> caps = gst::parse_caps(text);
  if (!caps) return;
  const Ref<gchar> shown(gst_caps_to_string(caps.get()));
  const Ref<GstCaps> copy(gst_caps_copy(caps.get()));
  const Ref<GstCaps> common(gst_caps_intersect(caps.get(), copy.get()));
  if (!accepted([&] { VideoFormat::from_caps(text); })) return;
  GstVideoInfo info;
  if (gst_caps_is_fixed(caps.get()) != FALSE) gst_video_info_from_caps(&info, caps.get());
}

// A relay passes on what it has read.
void use_event(GstEventType type, std::string_view text) {
  const Ref<GstEvent> event(gst::read_event({static_cast<uint32_t>(type), {}, std::string(text)}));
  if (!event) return;
  const Ref<gchar> shown(gst_structure_to_string(gst_event_get_structure(event.get())));
  if (const auto relayed = gst::write_event(event.get())) {
    require(Ref<GstEvent>(gst::read_event(*relayed)) != nullptr, "a written event can be read");
  }
}

void use_metas(Input metas) {
  const Ref<GstBuffer> buffer(gst_buffer_new_allocate(nullptr, 64 * 48, nullptr));
  gst_buffer_add_video_meta(buffer.get(), GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_FORMAT_GRAY8, 64,
                            48);
  gst::read_metas(metas, buffer.get());
  const Ref<GstBuffer> copy(gst_buffer_copy(buffer.get()));
  Bytes relayed;
  gst::write_metas(copy.get(), relayed);
  require(accepted([&] { split_metas(relayed); }), "written metas are well framed");
}

// "NAME:payload", framed here so that the fuzzer need not keep the sizes right.
void use_one_meta(std::string_view text) {
  const std::string_view name = text.substr(0, text.find_first_of(":,;"));
  const bool is_binary = text.substr(name.size()).starts_with(':');
  Bytes metas;
  append_structure_meta(metas, name, is_binary ? text.substr(name.size() + 1) : text);
  use_metas(metas);
}

// The binary form of one structure, framed here for the same reason.
void use_binary_meta(Input payload) {
  MetaArena arena;
  const auto tree = parse_binary_structure(payload, arena);
  if (!tree) return;
  for (const TextStyle style : {TextStyle::Compact, TextStyle::Explicit}) {
    require(
        write_structure_text(*tree, style).size() <= payload.size() * kMaxTextBytesPerBinaryByte,
        "a structure's text is within the stated multiple of its binary form");
  }
  Bytes metas;
  if (!MetaListWriter(metas, TextStyle::Compact).add_structure(*tree)) return;
  require(split_metas(metas).at(0).structure(arena).has_value(), "a written structure can be read");
  use_metas(metas);
}

}  // namespace

void text(Input input) {
  [[maybe_unused]] static const bool started = start_gstreamer();
  if (input.empty()) return;
  const std::string_view rest = as_text(input.subspan(1));
  switch (static_cast<char>(input[0])) {
    case 'c':
      return use_caps(rest);
    case 's':
      return use_event(GST_EVENT_SEGMENT, rest);
    case 't':
      return use_event(GST_EVENT_TAG, rest);
    case 'e':
      return use_event(GST_EVENT_CUSTOM_DOWNSTREAM_STICKY, rest);
    case 'm':
      return use_one_meta(rest);
    case 'v':
      return use_binary_meta(input.subspan(1));
    default:
      return use_metas(input.subspan(1));
  }
}

}  // namespace cudaipc::fuzz
