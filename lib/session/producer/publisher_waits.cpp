#include <algorithm>
#include <thread>

#include "session/producer/publisher_core.hpp"

namespace cudaipc {
namespace {

using namespace std::chrono_literals;

// How far the producer may run ahead of its GPU.
constexpr size_t kMostPending = 4;
// For consumers to take or give back their last frames when the producer stops.
constexpr auto kGraceAtClose = 500ms;
// Slots that the producer's own side gives back do not wake us.
constexpr auto kBudgetPollInterval = 2ms;
constexpr auto kBudgetPatience = 5s;
// A latest consumer must not hold up the others, but may be about to release a frame.
constexpr auto kPatienceWithLatest = 250ms;

uint64_t progress_of(const LoanLedger& ledger) {
  return (2 * ledger.sent()) - ledger.held().size();
}

}  // namespace

// While one exists, consumers wake the producer when they take or release a frame.
class PublisherCore::Waiting {
 public:
  explicit Waiting(PublisherCore& core) : core_(core) {
    ++core_.waiters_;
    core_.stream_.somebody_waits = true;
    core_.service();
  }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting() { core_.stream_.somebody_waits = --core_.waiters_ > 0; }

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
  const Waiting waiting(*this);
  for (check_usable(); consumers_.clients() < count; check_usable()) {
    if (interrupted_) return Wait::Interrupted;
    if (Clock::now() >= deadline) return Wait::TimedOut;
    wait_until(changed_, lock, deadline);
  }
  return Wait::Done;
}

Wait PublisherCore::wait_for_room(Deadline deadline) {
  return wait_for(Goal::Room, deadline);
}

Wait PublisherCore::wait_until_delivered(Deadline deadline) {
  return wait_for(Goal::Delivery, deadline);
}

Wait PublisherCore::wait_for(Goal goal, Deadline deadline) {
  stream_.fences->poll();
  Lock lock(mutex_);
  Deadline next_check = deadline;
  if (is_reached(goal, next_check)) {
    if (goal == Goal::Room) {
      room_given_at_ = Clock::now();
      wake_consumers_early();
    }
    return Wait::Done;
  }

  const Deadline spin_until = std::min(spin_.begin(), deadline);
  std::optional<Waiting> waiting;
  do {
    if (interrupted_) return Wait::Interrupted;
    const Deadline now = Clock::now();
    if (now >= deadline) return Wait::TimedOut;
    if (now < spin_until) {
      lock.unlock();
      std::this_thread::yield();
      stream_.fences->poll();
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

void PublisherCore::wake_early() {
  const Lock lock(mutex_);
  wake_consumers_early();
}

// Waking a thread takes longer than all else that a frame needs, so where frames have been coming
// promptly, the two are overlapped.
void PublisherCore::wake_consumers_early() {
  // Each ring delays the frame itself by some microseconds.
  constexpr unsigned kMostHeralded = 2;
  if (!is_prompt_) return;
  unsigned heralded = 0;
  consumers_.each_link([&](ConsumerConnection& link) {
    if (heralded < kMostHeralded && link.is_active() && link.wake_early()) ++heralded;
  });
}

size_t PublisherCore::pending_frames() const {
  return static_cast<size_t>(std::ranges::count(pending_, Pending::Kind::Frame, &Pending::kind));
}

bool PublisherCore::is_reached(Goal goal, Deadline& next_check) {
  check_usable();
  // Until our own GPU has caught up, no consumer is to blame.
  if (goal == Goal::Room ? pending_frames() >= kMostPending : !pending_.empty()) return false;
  bool reached = true;
  bool anybody_ended = false;
  consumers_.each_link([&](ConsumerConnection& link) {
    if (link.delivery() != Delivery::Lossless || link.has_ended()) return;
    if (is_in_the_way(link, goal, next_check)) reached = false;
    anybody_ended = anybody_ended || link.has_ended();
  });
  if (anybody_ended) after_change();
  return reached;
}

bool PublisherCore::is_in_the_way(ConsumerConnection& link, Goal goal, Deadline& next_check) {
  const LoanLedger& ledger = link.ledger();
  const auto is_ready = [&] {
    return goal == Goal::Room ? ledger.has_room() : link.is_safe_from_exit();
  };
  if (!is_ready()) link.service();
  if (is_ready()) {
    link.stall.reset();
    return false;
  }
  if (options_.max_stall_ms < 0) return true;

  // A frame is blocked until the consumer takes one. At the end, a release is progress too.
  const uint64_t progress = goal == Goal::Room ? ledger.sent() : progress_of(ledger);
  if (!link.stall || link.stall->progress != progress) {
    link.stall = {deadline_after_ms(options_.max_stall_ms), progress};
  }
  if (Clock::now() < link.stall->patience_ends) {
    next_check = std::min(next_check, link.stall->patience_ends);
    return true;
  }
  // At the end it is left in peace if it loses nothing by our exit, or was given no time at all.
  const bool would_lose_frames = stream_.transport == Transport::Legacy
                                     ? ledger.queued() > 0
                                     : ledger.next_waiting() != nullptr;
  if (goal == Goal::Room || (would_lose_frames && options_.max_stall_ms > 0)) {
    consumers_.evict(link, "Its lossless queue stayed full for max-stall-ms=" +
                               std::to_string(options_.max_stall_ms) +
                               ". Make it faster, raise its buffer-size or the sink's "
                               "max-stall-ms, or use delivery=latest.");
  }
  return false;
}

std::shared_ptr<Slot> PublisherCore::try_acquire(uint64_t size) {
  auto slot = stream_.pool->reuse(size);
  if (!slot) {
    Lock lock(mutex_);
    check_usable();
    service();
    after_change();
    lock.unlock();
    slot = stream_.pool->acquire(size);
  }
  if (slot) ++slots_acquired_;
  return slot;
}

std::shared_ptr<Slot> PublisherCore::acquire_spare(uint64_t size) {
  if (auto slot = try_acquire(size)) return slot;
  const Lock lock(mutex_);
  budget_stall_.reset();
  return nullptr;
}

std::shared_ptr<Slot> PublisherCore::acquire(uint64_t size, Deadline deadline) {
  for (;;) {
    if (auto slot = try_acquire(size)) return slot;
    Lock lock(mutex_);
    if (options_.history < 0) {
      throw budget_error("the stream: it is full after " + std::to_string(next_index_) + " frames");
    }
    if (shed_memory()) continue;
    give_up_on_budget(size);
    if (Clock::now() >= deadline) return nullptr;
    const Waiting waiting(*this);
    wait_until(changed_, lock, std::min(deadline, Clock::now() + kBudgetPollInterval));
  }
}

// Lets go of a frame that was never promised to anybody. False if there is none.
bool PublisherCore::shed_memory() {
  bool shed = false;
  consumers_.each_link([&](ConsumerConnection& link) {
    if (link.delivery() == Delivery::Latest && link.is_active() && link.ledger().shed(1))
      shed = true;
  });
  if (shed) return true;
  if (!stream_.history.empty()) {
    stream_.history.pop_front();
    return true;
  }
  return std::exchange(newest_, nullptr) != nullptr;
}

// Once the budget has been full for too long, evicts the consumer that fills it, or throws.
void PublisherCore::give_up_on_budget(uint64_t size) {
  const uint64_t slot_bytes = SlotPool::slot_bytes(size);
  if (stream_.pool->usage().regions == 0) {
    throw budget_error("even one frame of " + byte_count_text(slot_bytes));
  }
  // Each new frame or slot starts the wait afresh.
  if (const uint64_t progress = next_index_ + slots_acquired_;
      !budget_stall_ || budget_stall_->progress != progress) {
    budget_stall_ = {Clock::now(), progress};
  }
  const auto waited = Clock::now() - budget_stall_->since;

  const auto loans_of = [](ConsumerConnection& link) {
    return link.ledger().held().size() + link.ledger().queued();
  };
  ConsumerConnection* greediest = nullptr;
  consumers_.each_link([&](ConsumerConnection& link) {
    if (link.has_ended()) return;
    if (greediest == nullptr || loans_of(link) > loans_of(*greediest)) greediest = &link;
  });
  const size_t loans = greediest != nullptr ? loans_of(*greediest) : 0;
  Clock::duration patience = kBudgetPatience;
  // Every consumer keeps a frame or so. That alone does not make it the first to blame.
  if (loans > 2) {
    const std::chrono::milliseconds max_stall(options_.max_stall_ms);
    const bool lossless = greediest->delivery() == Delivery::Lossless;
    if (lossless && max_stall < 0ms) return;
    patience = lossless ? max_stall : kPatienceWithLatest;
  }
  if (waited < patience) return;
  budget_stall_.reset();
  if (loans == 0) {
    throw budget_error("the frames of " + byte_count_text(slot_bytes) + " that are in use at once");
  }
  consumers_.evict(*greediest, "It keeps " + std::to_string(loans) +
                                   " frames while the sink's memory-budget is full. Lower its "
                                   "max-held and buffer-size, or raise memory-budget.");
  after_change();
}

Error PublisherCore::budget_error(const std::string& what) const {
  return {Errc::OutOfMemory, "The memory-budget of " + byte_count_text(options_.memory_budget) +
                                 " cannot hold " + what +
                                 ". Raise memory-budget, or use fewer or smaller frames."};
}

void PublisherCore::close(const std::string& failure) {
  std::optional<DeferredFrame> superseded;
  Lock lock(mutex_);
  if (std::exchange(closed_, true)) return;
  superseded.swap(unwatched_);
  const auto failure_so_far = [&]() -> std::string {
    if (!failure.empty()) return failure;
    return failure_ ? failure_->what() : stream_.failure;
  };
  const bool is_clean = failure_so_far().empty();
  consumers_.stop_listening(is_clean);
  if (is_clean) consumers_.each_link([](ConsumerConnection& link) { link.prepare_to_stop(); });
  after_change();

  const auto is_safe = [&] {
    bool safe = pending_.empty() || failure_;
    consumers_.each_link([&](ConsumerConnection& link) {
      safe = safe && (link.has_ended() || link.is_safe_from_exit());
    });
    return safe;
  };
  // The event loop's own thread cannot wait for the event loop.
  if (!on_helper_thread() && !process_is_exiting()) {
    const Waiting waiting(*this);
    changed_.wait_for(lock, kGraceAtClose, is_safe);
  }

  stream_.pool->close();
  const size_t unwritten = pending_frames();
  const bool was_finished =
      pending_.empty() ? stream_.finished : pending_.back().kind == Pending::Kind::Finish;
  pending_.clear();
  newest_.reset();
  stream_.history.clear();
  consumers_.each_link([&](ConsumerConnection& link) {
    if (link.is_active()) link.ledger().drop_unoffered(unwritten);
    std::string why = failure_so_far();
    // The stream was whole, so a plain stop would pass for the end of all of it.
    if (why.empty() && was_finished && link.delivery() == Delivery::Lossless &&
        (unwritten > 0 || link.ledger().next_waiting() != nullptr)) {
      why =
          "After the end of the stream, it exited before this consumer had read its last frames. "
          "Have it wait for them, with a longer max-stall-ms or time-out.";
    }
    link.end(why.empty() ? wire::EndReason::Stopped : wire::EndReason::Failed, why);
    link.service();
  });
  consumers_.disconnect();
  lingering_ = shared_from_this();
  after_change();
}

}  // namespace cudaipc
