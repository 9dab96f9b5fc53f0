#include "demo/roles.hpp"

#include <gst/video/video.h>

#include <cinttypes>
#include <cstdio>
#include <functional>
#include <string_view>
#include <utility>

#include "base/time.hpp"
#include "cuda/driver.hpp"
#include "demo/pipeline.hpp"
#include "format/video_format.hpp"
#include "session/producer/publisher.hpp"
#include "video/video.hpp"
#include "video/video_reader.hpp"

namespace cudaipc::demo {
namespace {

using tools::Pipeline;
using tools::set;

VideoFormat format_of(GstCaps* caps) {
  GstVideoInfo info;
  if (!gst_video_info_from_caps(&info, caps)) throw std::runtime_error("The caps are not video.");
  return VideoFormat::make(GST_VIDEO_INFO_NAME(&info), info.width, info.height);
}

constexpr unsigned kConsumers = 2;
constexpr int64_t kMaxStallMs = 60000;

// Covers every pixel of a plane, and no padding.
uint64_t add_plane(uint64_t sum, const VideoFormat& format, unsigned plane, const void* data,
                   size_t stride) {
  constexpr uint64_t kOddMultiplier = 0x100000001b3;
  const auto* row = static_cast<const char*>(data);
  for (uint32_t y = 0; y < format.rows(plane); ++y, row += stride) {
    sum = sum * kOddMultiplier + std::hash<std::string_view>()({row, format.row_bytes(plane)});
  }
  return sum;
}

// Mapping downloads a frame that is on the GPU.
uint64_t checksum(GstBuffer* buffer, GstCaps* caps) {
  const VideoFormat format = format_of(caps);
  GstVideoInfo info;
  GstVideoFrame frame;
  if (!gst_video_info_from_caps(&info, caps) ||
      !gst_video_frame_map(&frame, &info, buffer, GST_MAP_READ)) {
    throw std::runtime_error("A frame could not be read.");
  }
  uint64_t sum = 0;
  for (unsigned plane = 0; plane < format.pixels().plane_count; ++plane) {
    sum = add_plane(sum, format, plane, frame.data[plane], frame.info.stride[plane]);
  }
  gst_video_frame_unmap(&frame);
  return sum;
}

uint64_t checksum(const Frame& frame) {
  const VideoFormat& format = frame.format()->video();
  Bytes pixels(format.compact_layout().size);
  const Picture copy{pixels.data(), false, format.compact_layout()};
  copy_now(format, frame.picture(), copy, frame.region().gpu().get());
  uint64_t sum = 0;
  for (unsigned plane = 0; plane < format.pixels().plane_count; ++plane) {
    sum = add_plane(sum, format, plane, copy.plane(plane), copy.layout.stride.at(plane));
  }
  return sum;
}

void report_stream(const VideoFormat& format, const std::string& origin) {
  std::printf("stream %ux%u %s, %s\n", format.width(), format.height(),
              std::string(format.pixels().name).c_str(), origin.c_str());
}

void report_frame(uint64_t sum, uint64_t time) {
  std::printf("frame %" PRIu64 " %" PRIu64 "\n", sum, time);
}

void report_done(const std::string& transport, uint64_t copies) {
  std::printf("done %s %" PRIu64 "\n", transport.c_str(), copies);
}

void report_done(GstElement* element) {
  report_done(tools::ipc_transport(element), tools::ipc_count(element, "copied"));
}

void prepare_sink(Pipeline& pipeline, GstElement* sink, const std::string& address) {
  set(sink, "address", address);
  set(sink, "sync", "false");
  set(sink, "wait-for-clients", std::to_string(kConsumers));
  set(sink, "max-stall-ms", std::to_string(kMaxStallMs));
  // The demo's report says why, so the sink need not warn of its fallback.
  if (!why_no_gpu().empty()) set(sink, "ipc-mode", "host");
  pipeline.watch_buffers(sink, "sink", [first = true](GstBuffer* buffer, GstCaps* caps) mutable {
    if (std::exchange(first, false)) report_stream(format_of(caps), "a generated pattern");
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
  prepare_sink(pipeline, sink, address);
  Pipeline::link(chain);
  pipeline.play();
  pipeline.poll_end(GST_CLOCK_TIME_NONE);
  report_done(sink);
}

void publish_all(VideoReader& reader, Publisher& publisher) {
  while (const auto result = reader.next(kForever)) {
    if (const auto* error = std::get_if<Error>(&*result)) throw Error(*error);
    const auto& frame = std::get<Frame>(*result);
    OutgoingFrame outgoing;
    outgoing.slot = frame.published()->slot;
    outgoing.layout = frame.picture().layout;
    outgoing.info = frame.info();
    const uint64_t sum = checksum(frame);
    publisher.set_format(*frame.format());
    publisher.wait_for_room(kForever);
    report_frame(sum, monotonic_ns());
    publisher.publish(std::move(outgoing));
  }
  publisher.finish();
  publisher.wait_until_delivered(kForever);
}

void produce_video(const std::string& address, const std::string& path) {
  // The consumers check every frame, so decoding far ahead of them would only take memory.
  constexpr uint64_t kReadAheadBytes = 64 << 20;
  cudaipc_video_options reading = CUDAIPC_VIDEO_OPTIONS_INIT;
  reading.format = "native";
  Video video(path, VideoOptions(reading));
  const TrackRef track = video.track();
  const std::shared_ptr<DecoderPool> decoders = video.pool();

  PublisherOptions options;
  options.address = address;
  options.gpu = decoders->gpu();
  if (options.gpu) options.transport = choose_transport(std::nullopt, options.gpu).transport;
  options.max_stall_ms = kMaxStallMs;
  Publisher publisher(std::move(options));
  const auto source = std::make_shared<VideoSource>(
      track, decoders, video.options(),
      [pool = publisher.pool()](uint64_t size) { return pool->acquire(size); });
  report_stream(source->format()->video(),
                decoders->uses_nvdec(*track) ? "decoded by NVDEC" : "decoded by the CPU");
  publisher.set_format(*source->format());
  publisher.wait_for_clients(kConsumers, kForever);
  VideoReader reader(source, {.indices = {}, .first = 0, .count = track->info().length()},
                     kReadAheadBytes);
  publish_all(reader, publisher);
  report_done(name_of(publisher.transport()), publisher.stats().copied);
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
