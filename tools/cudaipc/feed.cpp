#include <unistd.h>

#include <memory>

#include "cuda/driver.hpp"
#include "cudaipc/commands.hpp"
#include "cudaipc/standard_streams.hpp"
#include "cudaipc/y4m.hpp"
#include "session/producer/publisher.hpp"

namespace cudaipc::command {
namespace {

using namespace std::chrono_literals;

PublisherOptions publisher_options(const FeedOptions& options) {
  PublisherOptions publishing;
  publishing.address = options.address;
  publishing.perms = options.perms;
  publishing.history = options.history;
  publishing.on_warning = tools::warn;
  std::optional<Transport> wanted;
  for (const Transport transport : {Transport::Mmap, Transport::Legacy, Transport::Host}) {
    if (options.ipc_mode == name_of(transport)) wanted = transport;
  }
  if (wanted != Transport::Host && why_no_gpu().empty()) publishing.gpu = Gpu::primary(0);
  const TransportChoice choice = choose_transport(wanted, publishing.gpu);
  if (!choice.fallback.empty()) tools::warn(choice.fallback);
  publishing.transport = choice.transport;
  return publishing;
}

// Publishes the Y4M on standard input. The command owns it, and calls it on the main thread.
class Feeder {
 public:
  Feeder(const FeedOptions& options, const tools::StopSignals& signals, Publisher& publisher)
      : options_(options),
        signals_(signals),
        publisher_(publisher),
        format_(read_header()),
        rate_(frame_rate_of(format_)),
        layout_(format_.compact_layout()),
        // A header alone must not make the process touch that much memory.
        pixels_(std::make_unique_for_overwrite<std::byte[]>(layout_.size)) {}

  void run() {
    publisher_.set_format(format_);
    wait_for([&](Deadline end) { return publisher_.wait_for_clients(options_.clients, end); });
    for (; read_frame(); ++index_) publish();
    publisher_.finish();
    wait_for([&](Deadline end) { return publisher_.wait_until_delivered(end); });
  }

 private:
  // With its newline, unless the input ends first or the line is too long for Y4M.
  [[nodiscard]] std::string read_line() const {
    constexpr size_t kLongestLine = 1024;
    std::string line;
    std::byte letter{};
    while (!line.ends_with('\n') && line.size() < kLongestLine &&
           read_input({&letter, 1}, signals_) == 1) {
      line += static_cast<char>(letter);
    }
    return line;
  }

  [[nodiscard]] VideoFormat read_header() const {
    std::string line = read_line();
    if (line.empty()) throw std::runtime_error("The input is empty. Check what should write it.");
    const bool is_whole = line.ends_with('\n');
    if (is_whole) line.pop_back();
    VideoFormat format = parse_y4m_header(line, options_.colorimetry);
    if (!is_whole) throw std::runtime_error("The Y4M header is cut off, or over 1024 bytes long.");
    return format;
  }

  // False at the end of the input.
  bool read_frame() {
    const std::string line = read_line();
    if (line.empty()) return false;
    const std::string frame = "Frame " + std::to_string(index_) + " of the input ";
    const bool is_marked = line.substr(0, line.find_first_of(" \n")) == kY4mFrame;
    if (!is_marked || !line.ends_with('\n')) {
      throw std::runtime_error(frame + "does not begin with the line FRAME. Check the header's " +
                               "size and format, and that nothing else writes to the pipe.");
    }
    if (read_input({pixels_.get(), layout_.size}, signals_) == layout_.size) return true;
    throw std::runtime_error(frame + "is cut off. Check the errors of what wrote it.");
  }

  [[nodiscard]] uint64_t pts_of(uint64_t index) const {
    if (rate_.numerator == 0) return kNone;
    const long double time = 1e9L * index * rate_.denominator / rate_.numerator;
    return static_cast<uint64_t>(std::min<long double>(time, INT64_MAX / 4));
  }

  // Waits until the frame is due, and gives that time.
  uint64_t pace(const FrameInfo& info) {
    const uint64_t now = monotonic_ns();
    if (!options_.sync || info.pts == kNone) return now;
    // After a stall the schedule starts again, rather than catch up in a burst.
    if (index_ == 0 || now > due_ + info.duration) due_ = now;
    const uint64_t due = std::exchange(due_, due_ + info.duration);
    const Deadline time{std::chrono::nanoseconds(due)};
    while (Clock::now() < time) {
      wait_until_readable(signals_.fd(), time);
      if (signals_.arrived()) throw Interrupted{};
    }
    return due;
  }

  void publish() {
    OutgoingFrame frame;
    frame.info.pts = pts_of(index_);
    if (frame.info.pts != kNone) frame.info.duration = pts_of(index_ + 1) - frame.info.pts;
    frame.layout = publisher_.layout_for(format_);
    wait_for([&](Deadline end) {
      frame.slot = publisher_.acquire(frame.layout.size, end);
      return frame.slot ? Wait::Done : Wait::TimedOut;
    });
    Gpu* const gpu = publisher_.gpu().get();
    copy_now(format_, {pixels_.get(), false, layout_},
             {frame.slot->data(), gpu != nullptr, frame.layout}, gpu);
    frame.copied = true;
    frame.info.clock_time = pace(frame.info);
    wait_for([&](Deadline end) { return publisher_.wait_for_room(end); });
    publisher_.publish(std::move(frame));
  }

  template <typename Call>
  void wait_for(const Call& call) const {
    while (call(Clock::now() + 50ms) != Wait::Done) {
      if (signals_.arrived()) throw Interrupted{};
    }
  }

  const FeedOptions& options_;
  const tools::StopSignals& signals_;
  Publisher& publisher_;
  const VideoFormat format_;
  const MetaValue::Fraction rate_;
  const Layout layout_;
  const std::unique_ptr<std::byte[]> pixels_;
  uint64_t index_ = 0;
  uint64_t due_ = 0;  // Of the next frame.
};

}  // namespace

int feed(const FeedOptions& options) {
  if (isatty(STDIN_FILENO) != 0) {
    throw std::runtime_error("Pipe Y4M into this, as from `ffmpeg -i FILE -f yuv4mpegpipe -`.");
  }
  const tools::StopSignals signals;
  Publisher publisher(publisher_options(options));
  try {
    Feeder(options, signals, publisher).run();
  } catch (const Interrupted&) {
    return 0;  // That is how a live source is meant to end.
  } catch (const std::exception& error) {
    publisher.close(error.what());
    throw;
  }
  return 0;
}

}  // namespace cudaipc::command
