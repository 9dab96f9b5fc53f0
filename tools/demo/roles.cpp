#include "demo/roles.hpp"

#include <gst/video/video.h>

#include <cinttypes>
#include <cstdio>
#include <functional>
#include <string_view>
#include <utility>

#include "base/time.hpp"
#include "common/decoding.hpp"
#include "common/pipeline.hpp"
#include "cuda/driver.hpp"
#include "format/video_format.hpp"

namespace cudaipc::demo {
namespace {

using tools::Pipeline;
using tools::set;

VideoFormat format_of(GstCaps* caps) {
  GstVideoInfo info;
  if (!gst_video_info_from_caps(&info, caps)) throw std::runtime_error("The caps are not video.");
  return VideoFormat::make(GST_VIDEO_INFO_NAME(&info), info.width, info.height);
}

// Covers every pixel and no padding. Mapping downloads a frame that is on the GPU.
uint64_t checksum(GstBuffer* buffer, GstCaps* caps) {
  constexpr uint64_t kOddMultiplier = 0x100000001b3;
  const VideoFormat format = format_of(caps);
  GstVideoInfo info;
  GstVideoFrame frame;
  if (!gst_video_info_from_caps(&info, caps) ||
      !gst_video_frame_map(&frame, &info, buffer, GST_MAP_READ)) {
    throw std::runtime_error("A frame could not be read.");
  }
  uint64_t sum = 0;
  for (unsigned plane = 0; plane < format.pixels().plane_count; ++plane) {
    const auto* row = static_cast<const char*>(frame.data[plane]);
    for (uint32_t y = 0; y < format.rows(plane); ++y, row += frame.info.stride[plane]) {
      sum = sum * kOddMultiplier + std::hash<std::string_view>()({row, format.row_bytes(plane)});
    }
  }
  gst_video_frame_unmap(&frame);
  return sum;
}

void report_frame(uint64_t sum, uint64_t time) {
  std::printf("frame %" PRIu64 " %" PRIu64 "\n", sum, time);
}

void report_done(GstElement* element) {
  std::printf("done %s %" PRIu64 "\n", tools::ipc_transport(element).c_str(),
              tools::ipc_count(element, "copied"));
}

// `origin` is asked at the first frame, when the decoder has been chosen.
void prepare_sink(Pipeline& pipeline, GstElement* sink, const std::string& address,
                  const std::function<std::string()>& origin) {
  set(sink, "address", address);
  set(sink, "sync", "false");
  set(sink, "wait-for-clients", "2");
  set(sink, "max-stall-ms", "60000");
  // The demo's report says why, so the sink need not warn of its fallback.
  if (!why_no_gpu().empty()) set(sink, "ipc-mode", "host");
  pipeline.watch_buffers(
      sink, "sink", [origin, first = true](GstBuffer* buffer, GstCaps* caps) mutable {
        if (std::exchange(first, false)) {
          const VideoFormat format = format_of(caps);
          std::printf("stream %ux%u %s, %s\n", format.width(), format.height(),
                      std::string(format.pixels().name).c_str(), origin().c_str());
        }
        const uint64_t sum = checksum(buffer, caps);
        report_frame(sum, monotonic_ns());
      });
}

void produce_pattern(const std::string& address) {
  Pipeline pipeline;
  GstElement* source = pipeline.add("videotestsrc");
  set(source, "num-buffers", std::to_string(kPatternFrames));
  set(source, "pattern", "ball");
  std::vector chain{source, pipeline.add_filter("video/x-raw,format=NV12,width=1280,height=720")};
  if (why_no_gpu().empty() && tools::has_element("cudaupload")) {
    chain.push_back(pipeline.add("cudaupload"));
    chain.push_back(pipeline.add_filter("video/x-raw(memory:CUDAMemory)"));
  }
  GstElement* sink = chain.emplace_back(pipeline.add("cudaipcsink2"));
  prepare_sink(pipeline, sink, address, [] { return "a generated pattern"; });
  Pipeline::link(chain);
  pipeline.play();
  pipeline.poll_end(GST_CLOCK_TIME_NONE);
  report_done(sink);
}

void produce_video(const std::string& address, const std::string& video) {
  tools::Decoding decoding({.path = video, .pixel_format = "", .to_gpu = true});
  prepare_sink(decoding.pipeline(), decoding.sink(), address,
               [&] { return "decoded by " + decoding.decoder(); });
  decoding.play();
  decoding.poll_end(GST_CLOCK_TIME_NONE);
  report_done(decoding.sink());
}

}  // namespace

void produce(const std::string& address, const std::string& video) {
  if (video.empty()) {
    produce_pattern(address);
  } else {
    produce_video(address, video);
  }
}

void consume(const std::string& address, const std::string& io_mode) {
  Pipeline pipeline;
  GstElement* source = pipeline.add("cudaipcsrc2");
  set(source, "address", address);
  set(source, "io-mode", io_mode);
  set(source, "delivery", "lossless");
  set(source, "connection-timeout", "0");
  GstElement* sink = pipeline.add("fakevideosink");
  set(sink, "sync", "false");
  Pipeline::link({source, sink});
  pipeline.watch_buffers(source, "src", [](GstBuffer* buffer, GstCaps* caps) {
    const uint64_t arrival = monotonic_ns();
    report_frame(checksum(buffer, caps), arrival);
  });
  pipeline.play();
  pipeline.poll_end(GST_CLOCK_TIME_NONE);
  report_done(source);
}

}  // namespace cudaipc::demo
