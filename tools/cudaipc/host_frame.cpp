#include "cudaipc/host_frame.hpp"

#include <stdexcept>

#include "common/terminal.hpp"
#include "preprocess/plan.hpp"
#include "session/consumer/subscriber.hpp"

namespace cudaipc::command {

HostFrame download(const Frame& frame) {
  const VideoFormat& format = frame.format()->video();
  const Layout layout = format.host_layout();
  Bytes pixels(layout.size);
  copy_now(format, frame.picture(), {.base = pixels.data(), .on_gpu = false, .layout = layout},
           frame.region().gpu().get());
  return {.format = format, .pixels = std::move(pixels)};
}

Bytes to_rgb(const HostFrame& frame, uint32_t width) {
  cudaipc_transform_options options = CUDAIPC_TRANSFORM_OPTIONS_INIT;
  options.width = width;
  options.height = frame.format.height();
  options.layout = CUDAIPC_LAYOUT_HWC;
  options.dtype = CUDAIPC_DTYPE_UINT8;
  // A colorimetry that nobody knows is no reason to show nothing.
  const VideoFormat format =
      frame.format.colorimetry()
          ? frame.format
          : VideoFormat::make(frame.format.pixels().name, frame.format.width(), options.height);
  // A transform only reads its input.
  auto* const pixels = const_cast<std::byte*>(frame.pixels.data());
  const TransformInput input{&format, {pixels, false, frame.format.host_layout()}, {}};
  TransformPlan plan(TransformOptions(options), {&input, 1});
  Bytes rgb(plan.bytes());
  plan.run(rgb.data(), nullptr, nullptr);
  rgb.resize(size_t{3} * width * options.height);
  return rgb;
}

HostFrame fetch_first_frame(const std::string& address, int64_t timeout_ms) {
  // The library's own time-out goes first, because it can tell why there was no connection.
  constexpr int64_t kGraceMs = 250;
  SubscriberOptions options;
  options.address = address;
  options.buffer_size = 1;
  options.connection_timeout_ms = timeout_ms;
  Subscriber subscriber(options);
  const Deadline deadline = deadline_after_ms(timeout_ms + kGraceMs);
  while (true) {
    const Received received = subscriber.next(deadline);
    if (received.kind == Received::Kind::Frame) return download(received.frame);
    if (received.kind == Received::Kind::EndOfStream) {
      throw std::runtime_error("The stream at " + tools::in_quotes(address) + " has ended.");
    }
    if (received.kind == Received::Kind::TimedOut) {
      throw std::runtime_error("No frame came from " + tools::in_quotes(address) +
                               " in time. Check that its pipeline is playing.");
    }
  }
}

}  // namespace cudaipc::command
