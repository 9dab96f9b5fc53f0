#include <algorithm>
#include <thread>

#include "base/log.hpp"
#include "session/producer/close_grace.hpp"
#include "session/producer/publisher_core.hpp"

namespace cudaipc {

using Goal = FlowControl::Goal;

// While one exists, consumers wake the producer when they take or release a frame. A waiting thread
// keeps it on its stack, and makes and destroys it under the lock.
class PublisherCore::WaitScope {
 public:
  explicit WaitScope(PublisherCore& core) : core_(core) {
    ++core_.waiters_;
    core_.context_.producer_is_waiting = true;
    core_.consumers_.service();
  }
  WaitScope(const WaitScope&) = delete;
  WaitScope& operator=(const WaitScope&) = delete;
  ~WaitScope() { core_.context_.producer_is_waiting = --core_.waiters_ > 0; }

 private:
  PublisherCore& core_;
};

void PublisherCore::interrupt(bool interrupted) {
  const Lock lock(mutex_);
  interrupted_ = interrupted;
  changed_.notify_all();
}

Wait PublisherCore::wait_for_clients(unsigned count, Deadline deadline) {
  Lock lock(mutex_);
  if (count > options_.max_clients) {
    throw Error(Errc::InvalidArgument,
                "wait-for-clients is above max-clients, so the wait could never end. Lower the "
                "one or raise the other.");
  }
  const WaitScope waiting(*this);
  for (check_usable(); consumers_.clients() < count; check_usable()) {
    if (interrupted_) return Wait::Interrupted;
    if (Clock::now() >= deadline) return Wait::TimedOut;
    wait_until(changed_, lock, deadline);
  }
  return Wait::Done;
}

Wait PublisherCore::wait_for(Goal goal, Deadline deadline) {
  context_.fences->poll();
  Lock lock(mutex_);
  Deadline next_check = deadline;
  if (is_reached(goal, next_check)) {
    if (goal == Goal::Room) {
      early_wake_.on_room(Clock::now());
      consumers_.wake_early(early_wake_.consumers_to_wake());
    }
    return Wait::Done;
  }
  const Deadline spin_until = std::min(spin_.begin(), deadline);
  std::optional<WaitScope> waiting;
  do {
    if (interrupted_) return Wait::Interrupted;
    const Deadline now = Clock::now();
    if (now >= deadline) return Wait::TimedOut;
    if (now < spin_until) {
      lock.unlock();
      std::this_thread::yield();
      context_.fences->poll();
      lock.lock();
    } else if (!waiting) {
      waiting.emplace(*this);
    } else {
      wait_until(changed_, lock, next_check);
    }
    next_check = deadline;
  } while (!is_reached(goal, next_check));
  spin_.end();
  return Wait::Done;
}

bool PublisherCore::is_reached(Goal goal, Deadline& next_check) {
  check_usable();
  // No consumer's time runs while the producer waits for its own GPU.
  const PublishQueue& unwritten = announcer_.queue();
  if (goal == Goal::Room ? unwritten.frames() >= FlowControl::kMostUnwrittenFrames
                         : !unwritten.empty()) {
    return false;
  }
  if (goal == Goal::Room && next_index_ == 0 && consumers_.awaits_lossless_handshake()) {
    const Deadline now = Clock::now();
    if (const Deadline limit = flow_control_.handshake_deadline(now); now < limit) {
      next_check = std::min(next_check, limit);
      return false;
    }
  }
  bool reached = true;
  bool anybody_ended = false;
  consumers_.each([&](ConsumerConnection& consumer) {
    if (consumer.delivery() != Delivery::Lossless || consumer.has_ended()) return;
    const FlowControl::Consumer state = consumer.flow_state(goal);
    // The clock is read only for a consumer that is in the way, which at full rate is rare.
    const Deadline now = state.meets_goal ? kNoWait : Clock::now();
    const auto verdict = flow_control_.judge(goal, state, consumer.stall, now);
    if (verdict == FlowControl::Verdict::Wait) {
      reached = false;
      next_check = std::min(next_check, consumer.stall->expires);
    } else if (verdict == FlowControl::Verdict::Evict) {
      consumers_.evict(consumer, "Its lossless queue stayed full for max-stall-ms=" +
                                     std::to_string(options_.max_stall_ms) +
                                     ". Make it faster, raise its buffer-size or the sink's "
                                     "max-stall-ms, or use delivery=latest.");
    }
    anybody_ended = anybody_ended || consumer.has_ended();
  });
  if (anybody_ended) after_change();
  return reached;
}

std::shared_ptr<Slot> PublisherCore::allocate(uint64_t size, std::optional<Error>& shortage) {
  try {
    return context_.pool->acquire(size);
  } catch (const Error& error) {
    // Like a full budget, this is over once a consumer gives back a frame, or leaves.
    if (error.code() != Errc::OutOfFds) throw;
    shortage = error;
    return nullptr;
  }
}

std::shared_ptr<Slot> PublisherCore::try_acquire(uint64_t size, std::optional<Error>& shortage) {
  shortage.reset();
  auto slot = context_.pool->reuse(size);
  if (!slot) {
    Lock lock(mutex_);
    check_usable();
    service();
    lock.unlock();
    slot = allocate(size, shortage);
  }
  if (slot) ++slots_acquired_;
  return slot;
}

std::shared_ptr<Slot> PublisherCore::acquire_spare(uint64_t size) {
  std::optional<Error> shortage;
  if (auto slot = try_acquire(size, shortage)) return slot;
  const Lock lock(mutex_);
  budget_.stop_waiting();
  return nullptr;
}

std::shared_ptr<Slot> PublisherCore::acquire(uint64_t size, Deadline deadline) {
  for (std::optional<Error> shortage;;) {
    if (auto slot = try_acquire(size, shortage)) return slot;
    Lock lock(mutex_);
    if (shortage && last_warning_ != shortage->what()) warn(shortage->what());
    if (!context_.history.keeps_every_frame()) {
      if (announcer_.drop_unpromised_frame()) continue;
    } else if (!shortage) {
      throw budget_.too_small_for("the stream: it is full after " + std::to_string(next_index_) +
                                  " frames");
    }
    enforce_budget(size, shortage);
    if (Clock::now() >= deadline) return nullptr;
    const WaitScope waiting(*this);
    wait_until(changed_, lock, std::min(deadline, Clock::now() + time_limits::kBudgetPoll));
  }
}

void PublisherCore::enforce_budget(uint64_t size, const std::optional<Error>& shortage) {
  const uint64_t slot_bytes = SlotPool::slot_bytes(size);
  if (!shortage && context_.pool->usage().regions == 0) {
    throw budget_.too_small_for("even one frame of " + byte_count_text(slot_bytes));
  }
  ConsumerConnection* consumer = consumers_.largest_holder();
  MemoryBudget::LargestHolder holder;
  if (consumer != nullptr) {
    holder = {consumer->frames_kept(), consumer->delivery() == Delivery::Lossless};
  }
  const auto verdict = budget_.judge(holder, next_index_ + slots_acquired_, Clock::now());
  if (verdict == MemoryBudget::Verdict::Wait) return;
  if (verdict == MemoryBudget::Verdict::Fail) {
    throw shortage.value_or(budget_.too_small_for("the frames of " + byte_count_text(slot_bytes) +
                                                  " that are in use at once"));
  }
  consumers_.evict(*consumer,
                   "It keeps " + std::to_string(holder.frames) +
                       (shortage ? " frames while the producer is out of file descriptors. Lower "
                                   "its max-held and buffer-size, or raise the producer's `ulimit "
                                   "-n`."
                                 : " frames while the sink's memory-budget is full. Lower its "
                                   "max-held and buffer-size, or raise memory-budget."));
  after_change();
}

void PublisherCore::close(const std::string& failure) {
  std::optional<DeferredFrame> dropped;  // Declared first, so that it is destroyed after the lock.
  Lock lock(mutex_);
  if (std::exchange(closed_, true)) return;
  dropped = announcer_.late_join().take_deferred();
  // The GPU may yet fail during the wait below.
  const auto failure_so_far = [&]() -> std::string {
    if (!failure.empty()) return failure;
    return gpu_failure_ ? gpu_failure_->what() : context_.failure;
  };
  const bool is_clean = failure_so_far().empty();
  CUDAIPC_LOG(Producer, Info,
              context_.address.quoted() + ": Closing after " + std::to_string(next_index_) +
                  " frames. " + failure_so_far());
  consumers_.stop_listening(is_clean);
  if (is_clean) consumers_.each([](ConsumerConnection& consumer) { consumer.prepare_to_stop(); });
  after_change();
  // A helper thread must not wait, because it may be the one that would end the wait.
  if (!on_helper_thread() && !process_is_exiting()) wait_for_last_releases(lock);
  context_.pool->close();
  announcer_.announce_close(failure_so_far());
  consumers_.disconnect();
  self_while_mapped_ = shared_from_this();
  after_change();
}

void PublisherCore::wait_for_last_releases(Lock& lock) {
  auto& grace = per_process<CloseGrace>();
  const Deadline began = Clock::now();
  const auto spent_since = grace.spent_since(began);
  std::string unfinished;
  const auto is_done = [&] {
    bool done = announcer_.queue().empty() || gpu_failure_;
    unfinished.clear();
    consumers_.each([&](ConsumerConnection& consumer) {
      if (consumer.has_ended() || consumer.is_safe_from_exit()) return;
      unfinished = consumer.name();
      if (!spent_since || consumer.overdue_since() > *spent_since) done = false;
    });
    return done;
  };
  const WaitScope waiting(*this);
  const bool had_its_time = changed_.wait_until(lock, began + time_limits::kCloseGrace, is_done);
  if (unfinished.empty()) return;
  grace.record_abandoned(began, Clock::now());
  CUDAIPC_LOG(Producer, Info,
              context_.address.quoted() +
                  (had_its_time ? ": Did not wait, as another stream just has, for "
                                : ": Waited in vain for ") +
                  unfinished + " to finish with its frames.");
}

}  // namespace cudaipc
