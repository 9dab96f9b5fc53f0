#include "schedule/run_queue.hpp"

#include <algorithm>
#include <ranges>

#include "base/log.hpp"
#include "base/process.hpp"
#include "base/time_limits.hpp"

namespace cudaipc::decode {
namespace {

// How many waiting runs are looked at for one to merge with, or for one that can start.
constexpr size_t kLongestSearch = 256;

}  // namespace

void RunQueue::add(std::list<Run> runs, const std::shared_ptr<void>& owner) {
  std::unique_lock lock(mutex_);
  for (Run& run : runs) {
    auto newest = waiting_ | std::views::reverse | std::views::take(kLongestSearch);
    const auto same = std::ranges::find_if(newest, [&](const Run& other) {
      return other.track() == run.track() && other.start() == run.start();
    });
    if (same != newest.end()) {
      (*same).merge(std::move(run));
    } else {
      waiting_.push_back(std::move(run));
      changed_.notify_one();
    }
  }
  try {
    while (threads_ < std::min<size_t>(options_.threads, active_.size() + waiting_.size())) {
      start_helper_thread(options_.thread_name,
                          [self = shared_from_this(), owner] { self->work(); });
      ++threads_;
    }
  } catch (const Error& error) {
    if (threads_ > 0) return;
    // Nobody would ever answer them. The sinks are not called under the lock.
    std::list<Run> failed = std::exchange(waiting_, {});
    lock.unlock();
    for (Run& run : failed) run.fail_all(error);
  }
}

void RunQueue::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

void RunQueue::work() {
  capture_ffmpeg_log();
  std::unique_lock lock(mutex_);
  Deadline until = Clock::now() + time_limits::kWarmDecoders;
  for (bool is_over = false; !is_over;) {
    std::list<Idle> unwanted;
    const Clock::time_point now = Clock::now();
    while (!idle_.empty() && now - idle_.front().since >= time_limits::kWarmDecoders) {
      unwanted.splice(unwanted.end(), idle_, idle_.begin());
    }
    std::optional<Job> job = take_job(unwanted);
    is_over = !job && waiting_.empty() && (is_closed_ || now >= until);
    if (is_over && --threads_ == 0) unwanted.splice(unwanted.end(), idle_);
    if (!job && unwanted.empty()) {
      if (!is_over) changed_.wait_until(lock, std::max(until, now + time_limits::kReservedDecoder));
      continue;
    }

    lock.unlock();
    const bool has_run = run_helper_step([&] {
      unwanted.clear();
      if (job) perform(*job);
    });
    // The process is exiting, and the driver may be gone.
    if (!has_run) {
      abandon(job);
      return abandon(unwanted);
    }
    const bool is_reserved = job && job->run.is_continued;
    std::optional<Run> finished = job ? std::optional(std::move(job->run)) : std::nullopt;
    finished.reset();
    lock.lock();
    if (!job) continue;
    active_.erase(job->active);
    if (job->decoder) idle_.push_back({std::move(job->decoder), Clock::now(), is_reserved});
    // This thread takes one run, and the memory that is free again may be enough for more.
    if (waiting_.size() > 1) changed_.notify_one();
    until = Clock::now() + time_limits::kWarmDecoders;
  }
}

void RunQueue::perform(Job& job) {
  std::optional<Error> failure;
  try {
    if (!job.run.is_wanted()) return;
    const Track& track = *job.run.track();
    if (track.is_unreadable()) return job.run.fail_all(track.file.changed());
    if (!job.decoder) job.decoder = options_.make_decoder();
    job.decoder->decode(job.run, job.runs_at_once);
  } catch (...) {
    failure = current_error();
    job.decoder.reset();
  }
  if (job.run.is_wanted()) options_.pass_on(std::move(job.run), failure ? &*failure : nullptr);
}

bool RunQueue::follows_active(const Run& run) const {
  return std::ranges::any_of(active_, [&](const Active& active) {
    return active.track == run.track().get() && active.start == run.start() &&
           active.last_packet < run.last_packet();
  });
}

std::list<RunQueue::Idle>::iterator RunQueue::best_idle(const Run& run, bool may_take_reserved) {
  const Clock::time_point now = Clock::now();
  auto best = idle_.end();
  Decoder::Fit best_fit = Decoder::Fit::None;
  for (auto each = idle_.begin(); each != idle_.end(); ++each) {
    const Decoder::Fit fit = each->decoder->fit(run);
    const bool is_reserved = each->is_reserved && now - each->since < time_limits::kReservedDecoder;
    if (fit <= best_fit || (is_reserved && !may_take_reserved && fit != Decoder::Fit::Continue))
      continue;
    best = each;
    best_fit = fit;
  }
  return best;
}

bool RunQueue::has_room(uint64_t bytes) const {
  for (const Active& active : active_) bytes += active.bytes;
  for (const Idle& idle : idle_) bytes += idle.decoder->bytes();
  const size_t count = active_.size() + idle_.size();
  return count == 0 || (count < options_.decoders && bytes <= options_.budget);
}

std::optional<RunQueue::Job> RunQueue::take_job(std::list<Idle>& unwanted) {
  // A run that goes on from one in progress waits for that decoder, and does not start again.
  auto next = waiting_.begin();
  for (size_t seen = 0; next != waiting_.end() && seen < kLongestSearch && follows_active(*next);
       ++seen) {
    ++next;
  }
  if (next == waiting_.end()) return std::nullopt;

  const uint64_t bytes = options_.bytes_for(*next);
  const auto chosen = best_idle(*next, !has_room(bytes));
  std::list<Idle> taken;
  if (chosen != idle_.end()) taken.splice(taken.end(), idle_, chosen);
  // A decoder that must grow needs room just as a new one does.
  if (taken.empty() || taken.front().decoder->bytes() < bytes) {
    while (!has_room(bytes) && !idle_.empty()) {
      unwanted.splice(unwanted.end(), idle_, idle_.begin());
    }
    if (!has_room(bytes)) {
      idle_.splice(idle_.end(), taken);
      return std::nullopt;
    }
  }
  std::unique_ptr<Decoder> decoder = taken.empty() ? nullptr : std::move(taken.front().decoder);
  active_.push_front({next->track().get(), next->start(), next->last_packet(),
                      std::max(bytes, decoder ? decoder->bytes() : 0)});
  Job job{std::move(*next), std::move(decoder), active_.begin(), 0};
  waiting_.erase(next);
  size_t runs = active_.size();
  for (const Run& run : waiting_ | std::views::take(options_.threads))
    runs += follows_active(run) ? 0 : 1;
  job.runs_at_once = static_cast<unsigned>(runs);
  return job;
}

}  // namespace cudaipc::decode
