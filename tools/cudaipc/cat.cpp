#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "cudaipc/commands.hpp"
#include "cudaipc/standard_streams.hpp"
#include "cudaipc/y4m.hpp"
#include "session/consumer/store.hpp"
#include "session/consumer/subscriber.hpp"

namespace cudaipc::command {
namespace {

using namespace std::chrono_literals;
using Fraction = MetaValue::Fraction;

// An encoder takes a moment to start, and some frames take it longer than others.
constexpr uint32_t kQueuedFrames = 16;

// Writes frames as one Y4M stream. The command owns it, and calls it on the main thread.
class Y4mWriter {
 public:
  explicit Y4mWriter(const tools::StopSignals& signals) : output_(signals) {}

  // For a stream whose caps state none.
  void set_measured_rate(Fraction rate) { measured_rate_ = rate; }

  // False if the reader has gone.
  bool write(Frame frame) {
    const HostFrame picture = download(frame);
    frame.release();
    if (std::exchange(format_, frame.format()) != frame.format() && !begin(picture.format)) {
      return false;
    }
    return output_.write(y4m_frame(picture));
  }

 private:
  bool begin(const VideoFormat& format) {
    if (header_.empty()) {
      rate_ = frame_rate_of(format).numerator != 0 ? frame_rate_of(format) : measured_rate_;
      header_ = y4m_header(format, rate_);
      return output_.write(std::as_bytes(std::span(header_)));
    }
    if (y4m_header(format, rate_) == header_) return true;
    throw std::runtime_error(
        "The stream has changed its size or format, which Y4M cannot do. The frames before are "
        "complete; run this again for the rest. The caps are now " +
        format.caps());
  }

  Output output_;
  FormatRef format_;
  Fraction measured_rate_{0, 1};
  Fraction rate_{0, 1};
  std::string header_;
};

int64_t timeout_ms(const CatOptions& options) {
  return std::llround(options.timeout_s * 1000);
}

void follow(Subscriber& subscriber, const tools::StopSignals& signals) {
  Y4mWriter writer(signals);
  for (const int fd = subscriber.fd();;) {
    wait_for_input(fd, signals);
    Received received = subscriber.next(kNoWait);
    if (received.kind == Received::Kind::EndOfStream) return;
    if (received.kind == Received::Kind::Notice) tools::warn(received.notice);
    if (received.frame && !writer.write(std::move(received.frame))) return;
  }
}

void write_live(const CatOptions& options, const tools::StopSignals& signals) {
  SubscriberOptions following;
  following.address = options.address;
  following.delivery = options.delivery == "lossless" ? Delivery::Lossless : Delivery::Latest;
  following.buffer_size = kQueuedFrames;
  following.connection_timeout_ms = timeout_ms(options);
  Subscriber subscriber(following);
  const std::shared_ptr<void> report_drops(nullptr, [&](void*) {
    if (const uint64_t dropped = subscriber.stats().dropped) {
      tools::warn(std::to_string(dropped) +
                  " frames were dropped. Read the output faster, or use --delivery lossless.");
    }
  });
  follow(subscriber, signals);
}

// Reads a history's last seconds. The command owns it, and calls it on the main thread.
class HistoryReader {
 public:
  HistoryReader(const CatOptions& options, const tools::StopSignals& signals)
      : options_(options),
        signals_(signals),
        store_({.address = options.address,
                .connection_timeout_ms = timeout_ms(options),
                .choose_gpu = {},
                .expected = {}}) {}

  void write() {
    const IndexSpan kept = locate(0);
    if (kept.empty()) fail("has no frames yet. Check that its pipeline is playing.");
    if (locate(1).empty()) {
      fail("decodes frames on demand, and so has no last seconds. Give FFmpeg the file.");
    }
    const StorePin newest = pin({kept.stop - 1, kNone});
    if (newest.span.empty()) fail("has dropped its history. Raise its memory budget.");
    const uint64_t last = newest.span.stop - 1;
    // A file is published as fast as it is decoded, so only its own times tell how long it lasts.
    by_pts_ = store_.keeps_every_frame() && frame_at(last).info().pts != kNone;
    const uint64_t end = time_of(last);
    const auto length = static_cast<uint64_t>(std::llround(options_.last_s * 1e9));
    // Pinned frames count against the producer's budget, so no more are pinned than are written.
    const uint64_t since = by_pts_ ? 0 : end - std::min(end, length);
    const StorePin older = pin({std::min(locate(since).first, last), last});
    // The newest frame lasts for a while too, so one that is just that old is left out.
    const auto candidates = std::views::iota(std::min(older.span.first, last), last);
    const auto is_too_old = [&](uint64_t index) {
      return end - std::min(time_of(index), end) + kRounding >= length;
    };
    const uint64_t first = *std::ranges::partition_point(candidates, is_too_old);

    Y4mWriter writer(signals_);
    writer.set_measured_rate(rate_of(last - first, end - std::min(time_of(first), end)));
    for (uint64_t index = first; index <= last; ++index) {
      if (!writer.write(frame_at(index))) throw system_error("write the output", EPIPE);
    }
  }

 private:
  static constexpr uint64_t kRounding = 1'000'000;  // Containers keep times in milliseconds.

  static Fraction rate_of(uint64_t intervals, uint64_t nanoseconds) {
    const double per_1000_s =
        static_cast<double>(intervals) * 1e12 / static_cast<double>(nanoseconds);
    if (!(per_1000_s >= 1 && per_1000_s <= INT32_MAX)) return {0, 1};
    const auto numerator = static_cast<int32_t>(std::lround(per_1000_s));
    const int32_t common = std::gcd(numerator, 1000);
    return {numerator / common, 1000 / common};
  }

  [[noreturn]] void fail(const std::string& why) const {
    throw std::runtime_error("The producer at " + tools::in_quotes(options_.address) + " " + why);
  }

  template <typename Call>
  std::invoke_result_t<Call, Deadline> wait_for(const Call& call) {
    // The library's own time-out goes first, because it can tell why there was no connection.
    const Deadline give_up_at = deadline_after_ms(timeout_ms(options_)) + 250ms;
    while (Clock::now() < give_up_at) {
      if (signals_.arrived()) throw Interrupted{};
      if (auto result = call(Clock::now() + 50ms)) return result;
    }
    fail("did not answer in time. It may be frozen, or have no video yet.");
  }

  Frame frame_at(uint64_t index) {
    return wait_for([&](Deadline end) { return store_.get(index, end); });
  }

  IndexSpan locate(uint64_t clock_time) {
    return *wait_for([&](Deadline end) { return store_.locate(clock_time, end); });
  }

  StorePin pin(IndexSpan wanted) {
    return *wait_for([&](Deadline end) { return store_.pin(wanted, end); });
  }

  uint64_t time_of(uint64_t index) {
    const Frame frame = frame_at(index);
    return by_pts_ ? frame.info().pts : frame.info().clock_time;
  }

  const CatOptions& options_;
  const tools::StopSignals& signals_;
  Store store_;
  bool by_pts_ = false;
};

}  // namespace

int cat(const CatOptions& options) {
  if (isatty(STDOUT_FILENO) != 0) {
    throw std::runtime_error(
        "Y4M is not for a terminal. Send it to a file, or into `ffmpeg -i - FILE.mp4`.");
  }
  const tools::StopSignals signals;
  try {
    if (options.last_s > 0) {
      HistoryReader(options, signals).write();
    } else {
      write_live(options, signals);
    }
  } catch (const Interrupted&) {
    // That is how a live recording is meant to end.
    if (options.last_s > 0) return tools::kExitInterrupted;
  }
  return 0;
}

}  // namespace cudaipc::command
