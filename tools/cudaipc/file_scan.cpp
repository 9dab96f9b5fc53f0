#include "cudaipc/file_scan.hpp"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <string_view>

#include "base/log.hpp"
#include "common/file_check.hpp"
#include "common/parsing.hpp"
#include "common/pipeline.hpp"
#include "cudaipc/time_range.hpp"
#include "format/video_format.hpp"

namespace cudaipc::command {
namespace {

using tools::Owned;

std::string stream_id(GstPad* pad) {
  const Owned<char> id(gst_pad_get_stream_id(pad));
  return id ? id.get() : "";
}

// Demuxes a file to count its frames. scan_file() owns it and calls run(). The streaming threads
// call the rest.
class FileScanner {
 public:
  FileScanner(const ServeOptions& options, uint64_t budget) : options_(options), budget_(budget) {
    GstElement* parser = tools::add_parser(pipeline_, options.path);
    g_signal_connect(parser, "element-added", G_CALLBACK(on_element_added), this);
    g_signal_connect(parser, "pad-added", G_CALLBACK(on_parsed_pad), this);
  }

  FileScan run(const tools::StopSignals& signals) {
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
  // One of the demuxer's pads. The scanner owns it, and that pad's thread writes `times`.
  struct Track {
    std::string id;
    TimeRange times;
  };

  // Tracks are watched at the demuxer, because a parser drops the packets that are damaged.
  static void on_element_added(GstBin* /*parser*/, GstElement* element, gpointer self) {
    const char* kind = gst_element_get_metadata(element, GST_ELEMENT_METADATA_KLASS);
    if (kind != nullptr && std::string_view(kind).find("Demux") != std::string_view::npos) {
      g_signal_connect(element, "pad-added", G_CALLBACK(on_demuxed_pad), self);
    }
  }

  static void on_demuxed_pad(GstElement* /*demuxer*/, GstPad* pad, gpointer self) {
    auto& scanner = *static_cast<FileScanner*>(self);
    const std::scoped_lock lock(scanner.mutex_);
    scanner.tracks_.emplace_back(Track{.id = stream_id(pad), .times = {}}).times.watch(pad);
  }

  static void on_parsed_pad(GstElement* /*parser*/, GstPad* pad, gpointer self) {
    auto& scanner = *static_cast<FileScanner*>(self);
    // With a sink for every track, the pipeline ends only when the longest one does. One thread
    // feeds them all, so none may hold it up to preroll.
    GstElement* sink = scanner.pipeline_.add("fakesink");
    tools::set(sink, "async", "false");
    GstElement* none = nullptr;
    if (tools::is_video(tools::media_type(pad)) &&
        scanner.video_sink_.compare_exchange_strong(none, sink)) {
      scanner.video_id_ = stream_id(pad);
      scanner.pipeline_.watch_buffers(
          sink, "sink", [&scanner](GstBuffer*, GstCaps* caps) { scanner.count(caps); });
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

  // The file's duration is that of its longest track. If some track confirms it, the video may
  // well be shorter, and should end where its own packets do.
  [[nodiscard]] GstClockTime stated_end(GstClockTime duration) const {
    const auto video = std::ranges::find(tracks_, video_id_, &Track::id);
    if (video == tracks_.end() || !GST_CLOCK_TIME_IS_VALID(video->times.end())) return 0;
    const bool is_confirmed = std::ranges::any_of(tracks_, [duration](const Track& track) {
      return GST_CLOCK_TIME_IS_VALID(track.times.end()) &&
             !is_far_short(std::max(track.times.end(), track.times.last_timestamp()), duration);
    });
    return is_confirmed ? std::min(video->times.end(), duration) : duration;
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

FileScan scan_file(const ServeOptions& options, uint64_t budget,
                   const tools::StopSignals& signals) {
  try {
    return FileScanner(options, budget).run(signals);
  } catch (const std::runtime_error& error) {
    CUDAIPC_LOG(Producer, Info, std::string("The file's frames were not counted. ") + error.what());
    return {};
  }
}

bool is_far_short(GstClockTime end, GstClockTime stated_end) {
  return end < stated_end &&
         stated_end - end > std::max<GstClockTime>(GST_SECOND / 2, stated_end / 20);
}

}  // namespace cudaipc::command
