#include "cudaipc/first_frame.hpp"

#include <stdexcept>

#include "common/terminal.hpp"
#include "session/consumer/subscriber.hpp"

namespace cudaipc::command {
namespace {

HostFrame download(const Frame& frame) {
  const VideoFormat& format = frame.format()->video();
  const Layout layout = format.host_layout();
  Bytes pixels(layout.size);
  copy_now(format, frame.picture(), {.base = pixels.data(), .on_gpu = false, .layout = layout},
           frame.region().gpu().get());
  return {.format = format, .pixels = std::move(pixels)};
}

}  // namespace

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
