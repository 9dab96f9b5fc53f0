#include "demo/roles.hpp"

#include <gst/video/video.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

#include "base/time.hpp"
#include "cuda/driver.hpp"
#include "demo/mapped_frame.hpp"
#include "demo/model_input.hpp"
#include "demo/pipeline.hpp"
#include "demo/reference.hpp"
#include "format/video_format.hpp"
#include "session/producer/publisher.hpp"
#include "video/video.hpp"
#include "video/video_reader.hpp"

namespace cudaipc::demo {
namespace {

using tools::Pipeline;
using tools::set;

VideoFormat format_of(const GstVideoInfo& info) {
  return VideoFormat::make(GST_VIDEO_INFO_NAME(&info), info.width, info.height);
}

constexpr unsigned kConsumers = 2;
constexpr int64_t kMaxStallMs = 60000;
constexpr uint64_t kPartBytes = 128 << 20;
constexpr uint64_t kPartFrames = 256;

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

uint64_t checksum(const GstVideoFrame& frame) {
  const VideoFormat format = format_of(frame.info);
  uint64_t sum = 0;
  for (unsigned plane = 0; plane < format.pixels().plane_count; ++plane) {
    sum = add_plane(sum, format, plane, frame.data[plane], frame.info.stride[plane]);
  }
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

void report_frame(uint64_t sum, uint64_t time, uint64_t idle_since = 0) {
  std::printf("frame %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", sum, time, idle_since);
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
    const MappedFrame frame(buffer, caps);
    if (std::exchange(first, false))
      report_stream(format_of(frame.get().info), "a generated pattern");
    const uint64_t sum = checksum(frame.get());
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

std::vector<Frame> decode(const std::shared_ptr<VideoSource>& source, uint64_t first,
                          uint64_t count) {
  VideoReader reader(source, {.indices = {}, .first = first, .count = count}, kPartBytes);
  std::vector<Frame> frames;
  while (auto result = reader.next(kForever)) {
    if (const auto* error = std::get_if<Error>(&*result)) throw Error(*error);
    frames.push_back(std::get<Frame>(std::move(*result)));
  }
  return frames;
}

void publish(const Frame& frame, Publisher& publisher) {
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

// It decodes a part of the file and then publishes that, so that decoding can be timed by itself.
void publish_all(const std::shared_ptr<VideoSource>& source, Publisher& publisher) {
  const uint64_t length = source->track()->info().length();
  const uint64_t frame_bytes = source->format()->video().compact_layout().size;
  const uint64_t part = std::clamp<uint64_t>(kPartBytes / frame_bytes, 1, kPartFrames);
  uint64_t decoding_ns = 0;
  for (uint64_t first = 0; first < length; first += part) {
    const uint64_t start = monotonic_ns();
    const std::vector<Frame> frames = decode(source, first, std::min(part, length - first));
    decoding_ns += monotonic_ns() - start;
    for (const Frame& frame : frames) publish(frame, publisher);
  }
  std::printf("decoded %" PRIu64 "\n", decoding_ns);
  publisher.finish();
  publisher.wait_until_delivered(kForever);
}

VideoOptions options_for(const char* format) {
  cudaipc_video_options options = CUDAIPC_VIDEO_OPTIONS_INIT;
  options.format = format;
  return VideoOptions(options);
}

// The decoder's own, except for the deep greys that only files have, which the elements refuse.
const char* format_for_sharing(const std::string& path) {
  Video video(path, options_for("native"));
  const TrackRef track = video.track();
  const std::string_view name = video.pool()->format_of(*track)->video().pixels().name;
  return std::ranges::count(pixel_formats(), name, &PixelFormat::name) > 0 ? "native" : "GRAY16_LE";
}

void produce_video(const std::string& address, const std::string& path) {
  Video video(path, options_for(format_for_sharing(path)));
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
  publish_all(source, publisher);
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
  std::optional<InputMaker> maker;
  if (io_mode == "import") maker.emplace();
  uint64_t idle_since = 0;
  Pipeline pipeline;
  GstElement* source = pipeline.add("cudaipcsrc2");
  set(source, "address", address);
  set(source, "io-mode", io_mode);
  set(source, "delivery", "lossless");
  set(source, "connection-timeout", "0");
  GstElement* sink = pipeline.add("fakevideosink");
  set(sink, "sync", "false");
  Pipeline::link({source, sink});
  pipeline.watch_buffers(source, "src", [&](GstBuffer* buffer, GstCaps* caps) {
    const uint64_t arrival = monotonic_ns();
    const auto input = maker ? maker->make(buffer, caps) : InputMaker::Input();
    const MappedFrame frame(buffer, caps);
    report_frame(checksum(frame.get()), arrival, idle_since);
    if (maker) {
      const bool is_right = matches_reference(input.values, reference_input(frame.get()));
      std::printf("input %d %" PRIu64 "\n", is_right ? 1 : 0, input.nanoseconds);
    }
    idle_since = monotonic_ns();
  });
  pipeline.play();
  pipeline.poll_end(GST_CLOCK_TIME_NONE);
  report_done(source);
}

}  // namespace cudaipc::demo
