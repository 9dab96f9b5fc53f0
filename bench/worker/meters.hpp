#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "pixels.hpp"

// The two ends of a measurement, the same for every route that a frame can take.
// Times are nanoseconds on CLOCK_MONOTONIC.
namespace cudaipc::bench {

uint64_t now();
uint64_t process_cpu_time();

// A frame is known by the time at which it was begun, which is also its PTS.
inline uint32_t stamp_of(uint64_t begun) {
  return static_cast<uint32_t>(begun) | 1;
}

// What to do to each frame before it is sent. It is a plain value.
struct Work {
  bool write = false;   // Stamp the frame. Otherwise it goes as it is: finished.
  uint64_t kernel = 0;  // How long a kernel runs before the stamp is written.
  uint32_t boxes = 0;   // Regions of interest to attach, each with a label and a score.
};

// When one frame was begun and pushed. It is a plain value.
struct Sent {
  uint64_t begun = 0;
  uint64_t push_start = 0;
  uint64_t push_end = 0;
};

// Sends frames by one route. The Worker owns it, and one thread of run_schedule() calls it.
class Sender {
 public:
  virtual ~Sender() = default;
  virtual Sent send(const Work& work) = 0;
};

// How many frames to send, and how fast. It is a plain value.
struct Schedule {
  double rate = 0;  // Frames a second to each sender; 0 = flat out.
  double seconds = 0;
  uint64_t frames = UINT64_MAX;
  Work work;
  bool record = false;
};

// What run_schedule() measured. It is a plain value.
struct Run {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t cpu_time = 0;
  uint64_t pushed = 0;
  std::vector<std::vector<Sent>> records;  // For each sender.
};

// Feeds each sender from a thread of its own.
Run run_schedule(const Schedule& schedule, std::span<Sender* const> senders);

enum class Reading : uint8_t {
  Nothing,
  Finish,  // Wait for the GPU work that wrote the frame.
  Ends,
  Whole,
  Kernel,  // Keep the GPU busy.
};

// One frame as it was received. It is a plain value.
struct Arrival {
  uint64_t pts = 0;
  uint64_t time = 0;  // After the reading.
  uint32_t stamp = 0;
};

// What a Meter has counted. It is a plain value.
struct ConsumerCounters {
  uint64_t frames = 0;
  uint64_t first = 0;
  uint64_t last = 0;
  std::vector<Arrival> records;
};

// Counts and checks the frames that arrive. A Pipeline or BareConsumer owns it. The receiving
// thread calls arrive(), and the main thread the rest.
class Meter {
 public:
  // Resets the counters.
  void watch(Reading reading, bool record);
  [[nodiscard]] ConsumerCounters counters() const;

  // `with_pixels` maps the frame and calls its argument; it is not called for Reading::Nothing.
  template <typename WithPixels>
  void arrive(uint64_t pts, const WithPixels& with_pixels) {
    const std::lock_guard lock(mutex_);
    uint32_t stamp = 0;
    if (reading_ != Reading::Nothing)
      with_pixels([&](const Pixels& pixels) { stamp = read(pixels); });
    count({pts, now(), stamp});
  }

 private:
  uint32_t read(const Pixels& pixels);
  void count(const Arrival& arrival);

  mutable std::mutex mutex_;
  Reading reading_ = Reading::Nothing;
  bool record_ = false;
  ConsumerCounters counters_;
  StampReader reader_;
};

// Keeps the first error of any thread, for the next reply.
void note_failure(const std::string& text);
std::string take_failure();

}  // namespace cudaipc::bench
