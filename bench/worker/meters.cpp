#include "meters.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <ctime>
#include <numeric>
#include <thread>
#include <utility>

namespace cudaipc::bench {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint64_t kBusyKernel =
    10'000'000;  // Longer than a frame's period, so the GPU never rests.
constexpr size_t kUsualRecords = 1024;

std::mutex failure_mutex;
std::string failure;

uint64_t read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

void sleep_until(uint64_t time) {
  const timespec until{static_cast<time_t>(time / kSecond), static_cast<long>(time % kSecond)};
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, nullptr) == EINTR) {
  }
}

uint64_t feed(Sender& sender, const Schedule& schedule, uint64_t due, uint64_t end, uint64_t period,
              std::vector<Sent>& records) {
  if (schedule.record) records.reserve(kUsualRecords);
  uint64_t pushed = 0;
  for (; due < end && pushed < schedule.frames; ++pushed) {
    if (period != 0) sleep_until(due);
    const Sent sent = sender.send(schedule.work);
    if (schedule.record) records.push_back(sent);
    due = std::max(due + period, sent.push_end);  // A late frame starts no burst.
  }
  if (period != 0) sleep_until(std::min(due, end));  // The last frame gets its whole period too.
  return pushed;
}

}  // namespace

uint64_t now() {
  return read_clock(CLOCK_MONOTONIC);
}

uint64_t process_cpu_time() {
  return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

Run run_schedule(const Schedule& schedule, std::span<Sender* const> senders) {
  const auto period =
      static_cast<uint64_t>(schedule.rate > 0 ? std::ceil(kSecond / schedule.rate) : 0);
  Run run;
  run.records.resize(senders.size());
  std::vector<uint64_t> pushed(senders.size());
  const uint64_t cpu_before = process_cpu_time();
  run.start = now();
  const uint64_t end = run.start + static_cast<uint64_t>(schedule.seconds * kSecond);
  const auto feed_outlet = [&](size_t i) {
    try {
      // Cameras do not fire together: the streams are spread over the period.
      const uint64_t due = run.start + period * i / senders.size();
      pushed[i] = feed(*senders[i], schedule, due, end, period, run.records[i]);
    } catch (const std::exception& error) {
      note_failure(error.what());
    }
  };
  {
    std::vector<std::jthread> threads;
    for (size_t i = 1; i < senders.size(); ++i) threads.emplace_back(feed_outlet, i);
    if (!senders.empty()) feed_outlet(0);
  }
  run.end = now();
  run.cpu_time = process_cpu_time() - cpu_before;
  run.pushed = std::accumulate(pushed.begin(), pushed.end(), uint64_t{0});
  return run;
}

void Meter::watch(Reading reading, bool record) {
  const std::lock_guard lock(mutex_);
  reading_ = reading;
  record_ = record;
  counters_ = {};
  if (record) counters_.records.reserve(kUsualRecords);
}

ConsumerCounters Meter::counters() const {
  const std::lock_guard lock(mutex_);
  return counters_;
}

uint32_t Meter::read(const Pixels& pixels) {
  if (reading_ == Reading::Ends) return reader_.read_ends(pixels);
  if (reading_ == Reading::Whole) return reader_.read_whole(pixels);
  if (reading_ == Reading::Kernel) Gpu::spin(pixels.stream, kBusyKernel);
  pixels.wait();
  return 0;
}

void Meter::count(const Arrival& arrival) {
  if (counters_.frames++ == 0) counters_.first = arrival.time;
  counters_.last = arrival.time;
  if (record_) counters_.records.push_back(arrival);
}

void note_failure(const std::string& text) {
  const std::lock_guard lock(failure_mutex);
  if (failure.empty()) failure = text;
}

std::string take_failure() {
  const std::lock_guard lock(failure_mutex);
  return std::exchange(failure, {});
}

}  // namespace cudaipc::bench
