#include <algorithm>
#include <list>
#include <vector>

#include "base/log.hpp"
#include "base/time_limits.hpp"
#include "serve/feeder.hpp"
#include "serve/frame_cache.hpp"
#include "serve/slot_supply.hpp"
#include "video/video_source.hpp"

namespace cudaipc {
namespace {

using Need = FrameCache::Need;

// A GPU needs a GOP for each engine. On the CPU, more would only delay the other readers.
constexpr uint64_t kFramesAheadOnGpu = 2048;
constexpr uint64_t kFramesAheadOnHost = 64;
// Frames that are read ahead must stay in the cache until their reader has come to them.
constexpr uint64_t kCachedFramesPerFrameAhead = 4;

uint64_t frame_bytes_of(const Feeder::Setup& setup) {
  return setup.publisher.layout_for(*setup.plan.format).size;
}

uint64_t most_frames_ahead(const Feeder::Setup& setup) {
  const uint64_t frame_bytes = SlotPool::slot_bytes(frame_bytes_of(setup));
  uint64_t wanted = setup.publisher.gpu() ? kFramesAheadOnGpu : kFramesAheadOnHost;
  if (setup.options.video.read_ahead != 0) wanted = setup.options.video.read_ahead / frame_bytes;
  return std::min(wanted, setup.plan.memory_budget / frame_bytes / kCachedFramesPerFrameAhead);
}

// Decodes what a FrameCache lacks. A frame gets its slot before a decoder is asked for it, so a
// full budget holds up no decoder. Feeder says who owns and calls it.
class OnDemandFeeder final : public Feeder {
 public:
  explicit OnDemandFeeder(const Setup& setup)
      : track_(setup.plan.track),
        full_(Errc::OutOfMemory,
              "The memory-budget of " + byte_count_text(setup.plan.memory_budget) + " for " +
                  track_->info().name +
                  " is full of frames that readers hold. Release some, or raise memory-budget."),
        cache_(std::make_shared<FrameCache>(setup.plan.format, setup.plan.length,
                                            track_->info().name, most_frames_ahead(setup))),
        supply_(std::make_shared<SlotSupply>(
            setup.publisher.pool(), frame_bytes_of(setup), full_,
            [cache = cache_] { return cache->evict_for(Need::Awaited); })),
        source_(track_, setup.decoders, setup.options.video,
                [supply = supply_](uint64_t size) { return supply->take(size); }) {
    setup.publisher.serve(cache_);
  }
  OnDemandFeeder(const OnDemandFeeder&) = delete;
  OnDemandFeeder& operator=(const OnDemandFeeder&) = delete;

  ~OnDemandFeeder() override {
    supply_->close();
    cache_->clear();
  }

  bool step() override {
    std::erase_if(jobs_, [this](Job& job) { return collect(job); });
    // A frame that failed has left its slot behind.
    if (jobs_.empty()) supply_->clear();
    start_jobs(reserve_for_missing());
    return true;
  }

  void wait() override { cache_->wait(next_step_); }
  void wake() override { cache_->wake(); }

 private:
  // Frames of one GOP, in the order in which they are decoded.
  struct Job {
    std::vector<uint64_t> indices;
    std::unique_ptr<FrameRequest> request;
    size_t next = 0;
  };

  // Moves a job's new frames into the cache. Returns whether it is done.
  bool collect(Job& job) {
    for (; job.next < job.indices.size(); ++job.next) {
      const auto result = job.request->take(job.next);
      if (!result) return false;
      cache_->complete(job.indices[job.next], *result);
      last_progress_ = Clock::now();
    }
    return true;
  }

  // Returns the missing frames for which there is room, and marks them as being decoded.
  std::vector<uint64_t> reserve_for_missing() {
    std::vector<uint64_t> indices;
    next_step_ = kForever;
    const Deadline end_of_step = Clock::now() + time_limits::kServerStep;
    while (const auto missing = cache_->next_missing()) {
      if (Clock::now() >= end_of_step) {
        next_step_ = kNoWait;
        break;
      }
      if (reserve(missing->need)) {
        cache_->start(missing->index);
        indices.push_back(missing->index);
        continue;
      }
      cache_->drop_predictions();
      if (missing->need != Need::Awaited) break;
      const bool is_stuck = jobs_.empty() && indices.empty();
      const Deadline since = std::max(missing->asked_at, last_progress_);
      if (!is_stuck || Clock::now() - since < time_limits::kBudgetTimeout) {
        next_step_ = Clock::now() + time_limits::kBudgetPoll;
        break;
      }
      cache_->complete(missing->index, shortage_.value_or(full_));
    }
    return indices;
  }

  bool reserve(Need need) {
    do {
      try {
        shortage_.reset();
        if (supply_->reserve()) return true;
      } catch (const Error& error) {
        // The device may have less to give than the budget allows, and the cache then stays
        // smaller.
        if (error.code() != Errc::OutOfMemory && error.code() != Errc::OutOfFds) throw;
        shortage_ = error;
      }
    } while (cache_->evict_for(need));
    return false;
  }

  void start_jobs(const std::vector<uint64_t>& indices) {
    for (auto first = indices.begin(); first != indices.end();) {
      const uint64_t end_of_gop = track_->end_of_gop(*first);
      const auto end = std::find_if(first, indices.end(), [&](uint64_t index) {
        return index < *first || index >= end_of_gop;
      });
      Job job{{first, end}, nullptr, 0};
      std::ranges::sort(job.indices);
      CUDAIPC_LOG(Producer, Debug,
                  "Decoding frames " + std::to_string(job.indices.front()) + " to " +
                      std::to_string(job.indices.back()) + " of " + track_->info().name + ".");
      job.request = source_.request(job.indices, [cache = cache_] { cache->wake(); });
      jobs_.push_back(std::move(job));
      first = end;
    }
  }

  const TrackRef track_;
  const Error full_;
  const std::shared_ptr<FrameCache> cache_;
  const std::shared_ptr<SlotSupply> supply_;
  VideoSource source_;
  std::list<Job> jobs_;
  std::optional<Error> shortage_;  // Why the last slot could not be had, if not for the budget.
  Deadline last_progress_;
  Deadline next_step_ = kForever;
};

}  // namespace

std::unique_ptr<Feeder> make_on_demand_feeder(const Feeder::Setup& setup) {
  return std::make_unique<OnDemandFeeder>(setup);
}

}  // namespace cudaipc
