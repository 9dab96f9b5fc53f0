#include <gst/video/video.h>

#include <cinttypes>
#include <cstdio>
#include <utility>

#include "base/error.hpp"
#include "common/decoding.hpp"
#include "common/terminal.hpp"
#include "cuda/driver.hpp"
#include "cudaipc/commands.hpp"
#include "cudaipc/content_id.hpp"
#include "cudaipc/file_scan.hpp"
#include "cudaipc/host_memory.hpp"
#include "cudaipc/time_range.hpp"

namespace cudaipc::command {
namespace {

uint64_t gpu_memory() {
  CUdevice device = 0;
  check_cuda(driver().cuDeviceGet(&device, 0), "cuDeviceGet");
  size_t bytes = 0;
  check_cuda(driver().cuDeviceTotalMem(&bytes, device), "cuDeviceTotalMem");
  return bytes;
}

uint64_t bytes_held(GstElement* sink) {
  return tools::ipc_count(sink, "gpu-bytes") + tools::ipc_count(sink, "host-bytes");
}

// The sink plans its memory by duration times frame rate, which is too much if the rate varies or
// another track is longer. So its question is answered with no more time than `frames` would take.
void limit_duration(GstPad* sink_pad, uint64_t& frames) {
  const GstPadProbeCallback on_answer = [](GstPad* pad, GstPadProbeInfo* info, gpointer count) {
    GstQuery* query = GST_PAD_PROBE_INFO_QUERY(info);
    if (GST_QUERY_TYPE(query) != GST_QUERY_DURATION) return GST_PAD_PROBE_OK;
    GstFormat format = GST_FORMAT_UNDEFINED;
    gint64 duration = 0;
    gst_query_parse_duration(query, &format, &duration);
    const tools::Owned<GstCaps> caps(gst_pad_get_current_caps(pad));
    const auto segment = tools::time_segment(pad);
    GstVideoInfo video;
    if (format == GST_FORMAT_TIME && segment && caps &&
        gst_video_info_from_caps(&video, caps.get()) && video.fps_n > 0) {
      const GstClockTime end =
          segment->time + gst_util_uint64_scale(*static_cast<uint64_t*>(count),
                                                video.fps_d * GST_SECOND, video.fps_n);
      if (std::cmp_less(end, duration)) {
        gst_query_set_duration(query, format, static_cast<gint64>(end));
      }
    }
    return GST_PAD_PROBE_OK;
  };
  constexpr auto kAnswers =
      static_cast<GstPadProbeType>(GST_PAD_PROBE_TYPE_QUERY_UPSTREAM | GST_PAD_PROBE_TYPE_PULL);
  gst_pad_add_probe(sink_pad, kAnswers, on_answer, &frames, nullptr);
}

void warn_if_short(const std::string& path, GstClockTime end, GstClockTime stated_end) {
  if (!is_far_short(end, stated_end)) return;
  std::fprintf(stderr,
               "warning: The video in %s ends at %.1f s, but the file states %.1f s. If frames are "
               "missing, copy or download it again.\n",
               tools::in_quotes(path).c_str(), static_cast<double>(end) / GST_SECOND,
               static_cast<double>(stated_end) / GST_SECOND);
}

bool decode_all(tools::Decoding& decoding, const tools::StopSignals& signals, uint64_t budget,
                uint64_t frames) {
  constexpr int kRedrawMs = 100;
  tools::ProgressLine progress;
  while (!decoding.poll_end(0)) {
    const double fraction =
        frames > 0 ? static_cast<double>(decoding.frames()) / static_cast<double>(frames)
                   : decoding.progress();
    progress.show(fraction, std::to_string(decoding.frames()) + " frames, " +
                                byte_count_text(bytes_held(decoding.sink())) + " of " +
                                byte_count_text(budget));
    if (!decoding.pipeline().wait_for_message(signals, kRedrawMs)) return false;
  }
  return true;
}

}  // namespace

int serve(const ServeOptions& options) {
  const tools::StopSignals signals;
  const bool on_gpu = options.ipc_mode != "host" && why_no_gpu().empty();
  uint64_t budget = options.memory_budget;
  if (budget == 0) budget = (on_gpu ? gpu_memory() : usable_host_memory()) / 2;

  // The pipeline's probes use these two, so they must outlive it.
  FileScan found;
  TimeRange decoded;
  tools::Decoding decoding(
      {.path = options.path, .pixel_format = options.format, .to_gpu = on_gpu});
  GstElement* sink = decoding.sink();
  tools::set(sink, "address", options.address);
  tools::set(sink, "ipc-mode", options.ipc_mode);
  tools::set(sink, "perms", std::to_string(options.perms));
  tools::set(sink, "content-id", content_id(options));
  tools::set(sink, "history", "-1");
  tools::set(sink, "linger", "true");
  tools::set(sink, "memory-budget", std::to_string(budget));
  tools::Pipeline::announce_eos(sink);

  found = scan_file(options, budget, signals);
  if (signals.arrived()) return tools::kExitInterrupted;
  const tools::Owned<GstPad> input(gst_element_get_static_pad(sink, "sink"));
  if (found.frames > 0) limit_duration(input.get(), found.frames);
  decoded.watch(input.get());
  decoding.play();
  if (!decode_all(decoding, signals, budget, found.frames)) return tools::kExitInterrupted;
  warn_if_short(options.path, decoded.end(), found.stated_end);

  std::printf("Serving %" PRIu64 " %s frames at %s (%s, %s, %s). Ctrl-C stops.\n",
              decoding.frames(), options.format.c_str(), tools::in_quotes(options.address).c_str(),
              decoding.decoder().c_str(), tools::ipc_transport(sink).c_str(),
              byte_count_text(bytes_held(sink)).c_str());
  std::fflush(stdout);
  while (decoding.pipeline().wait_for_message(signals, -1)) decoding.poll_end(0);
  return 0;
}

}  // namespace cudaipc::command
