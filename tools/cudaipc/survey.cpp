#include "cudaipc/survey.hpp"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <string_view>

#include "common/file_check.hpp"
#include "common/parsing.hpp"
#include "common/pipeline.hpp"
#include "cudaipc/reach.hpp"
#include "format/video_format.hpp"

namespace cudaipc::command {
namespace {

using tools::Owned;

std::string stream_id(GstPad* pad) {
  const Owned<char> id(gst_pad_get_stream_id(pad));
  return id ? id.get() : "";
}

class Surveyor {
 public:
  Surveyor(const ServeOptions& options, uint64_t budget) : options_(options), budget_(budget) {
    GstElement* parser = tools::add_parser(pipeline_, options.path);
    g_signal_connect(parser, "element-added", G_CALLBACK(on_element_added), this);
    g_signal_connect(parser, "pad-added", G_CALLBACK(on_parsed_pad), this);
  }

  Survey run(const tools::StopSignals& signals) {
    pipeline_.play();
    while (!pipeline_.poll_end(0)) {
      if (!pipeline_.wait_for_message(signals, -1)) return {};
    }
    if (video_sink_ == nullptr) return {};
    gint64 duration = 0;
    const bool has_duration = gst_element_query_duration(video_sink_, GST_FORMAT_TIME, &duration) &&
                              duration > 0 && tools::states_its_length(options_.path);
    pipeline_.stop();
    return {.frames = frames_, .stated_end = has_duration ? stated_end(duration) : 0};
  }

 private:
  struct Track {
    std::string id;
    Reach reach;
  };

  // Tracks are watched at the demuxer, because a parser drops the packets that are damaged.
  static void on_element_added(GstBin* /*parser*/, GstElement* element, gpointer self) {
    const char* kind = gst_element_get_metadata(element, GST_ELEMENT_METADATA_KLASS);
    if (kind != nullptr && std::string_view(kind).find("Demux") != std::string_view::npos) {
      g_signal_connect(element, "pad-added", G_CALLBACK(on_demuxed_pad), self);
    }
  }

  static void on_demuxed_pad(GstElement* /*demuxer*/, GstPad* pad, gpointer self) {
    auto& surveyor = *static_cast<Surveyor*>(self);
    const std::scoped_lock lock(surveyor.mutex_);
    surveyor.tracks_.emplace_back(Track{.id = stream_id(pad), .reach = {}}).reach.watch(pad);
  }

  static void on_parsed_pad(GstElement* /*parser*/, GstPad* pad, gpointer self) {
    auto& surveyor = *static_cast<Surveyor*>(self);
    // With a sink for every track, the pipeline ends only when the longest one does. One thread
    // feeds them all, so none may hold it up to preroll.
    GstElement* sink = surveyor.pipeline_.add("fakesink");
    tools::set(sink, "async", "false");
    GstElement* none = nullptr;
    if (tools::is_video(tools::media_type(pad)) &&
        surveyor.video_sink_.compare_exchange_strong(none, sink)) {
      surveyor.video_id_ = stream_id(pad);
      surveyor.pipeline_.watch_buffers(
          sink, "sink", [&surveyor](GstBuffer*, GstCaps* caps) { surveyor.count(caps); });
    }
    gst_element_sync_state_with_parent(sink);
    const Owned<GstPad> input(gst_element_get_static_pad(sink, "sink"));
    gst_pad_link_full(pad, input.get(), GST_PAD_LINK_CHECK_NOTHING);
  }

  // Stopping at the budget keeps the refusal of a long film quick.
  void count(const GstCaps* caps) {
    if (frames_++ == 0 && caps != nullptr) {
      int width = 0;
      int height = 0;
      const GstStructure* fields = gst_caps_get_structure(caps, 0);
      if (gst_structure_get_int(fields, "width", &width) &&
          gst_structure_get_int(fields, "height", &height)) {
        most_frames_ =
            budget_ / VideoFormat::make(options_.format, width, height).compact_layout().size;
      }
    }
    if (frames_ - 1 == most_frames_) pipeline_.fail("The video cannot fit.");
  }

  // The file's duration is that of its longest track. If some track bears it out, the video may
  // well be shorter, and should end where its own packets do.
  [[nodiscard]] GstClockTime stated_end(GstClockTime duration) const {
    const auto video = std::ranges::find(tracks_, video_id_, &Track::id);
    if (video == tracks_.end() || !GST_CLOCK_TIME_IS_VALID(video->reach.end())) return 0;
    const bool is_borne_out = std::ranges::any_of(tracks_, [duration](const Track& track) {
      return GST_CLOCK_TIME_IS_VALID(track.reach.end()) &&
             !is_far_short(std::max(track.reach.end(), track.reach.last_timestamp()), duration);
    });
    return is_borne_out ? std::min(video->reach.end(), duration) : duration;
  }

  const ServeOptions& options_;
  uint64_t budget_;
  std::atomic<GstElement*> video_sink_{nullptr};
  std::string video_id_;
  uint64_t frames_ = 0;
  uint64_t most_frames_ = UINT64_MAX;
  std::mutex mutex_;
  std::list<Track> tracks_;
  // Last, so that it stops before what its callbacks use has gone. Decoding repeats its warnings.
  tools::Pipeline pipeline_{tools::Pipeline::Warnings::Ignore};
};

}  // namespace

Survey survey(const ServeOptions& options, uint64_t budget, const tools::StopSignals& signals) {
  try {
    return Surveyor(options, budget).run(signals);
  } catch (const std::runtime_error&) {
    return {};
  }
}

bool is_far_short(GstClockTime end, GstClockTime stated_end) {
  return end < stated_end &&
         stated_end - end > std::max<GstClockTime>(GST_SECOND / 2, stated_end / 20);
}

}  // namespace cudaipc::command
