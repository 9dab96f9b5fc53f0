#include "session/consumer/stall_watch.hpp"

#include "base/log.hpp"
#include "transport/socket_file.hpp"

namespace cudaipc {
namespace {

// A frame may have come just before the first look. So the second is half a time-out after it at
// least, and the third a whole one.
constexpr unsigned kLookThatAsks = 2;
constexpr unsigned kLookThatJudges = 3;

}  // namespace

void StallWatch::start() {
  const std::lock_guard lock(mutex_);
  if (!timer_ && !is_stopped_) schedule();
}

void StallWatch::stop() {
  const std::lock_guard lock(mutex_);
  is_stopped_ = true;
  timer_.cancel();
  inspection_.reset();
}

void StallWatch::on_greeted(bool is_stock) {
  const std::lock_guard lock(mutex_);
  is_stock_ = is_stock;
  looks_ = 0;
  verdict_ = Verdict::None;
}

void StallWatch::on_frame() {
  const std::lock_guard lock(mutex_);
  looks_ = 0;
  has_said_quiet_ = false;
  verdict_ = Verdict::None;
}

StallWatch::Verdict StallWatch::take_verdict() {
  const std::lock_guard lock(mutex_);
  return std::exchange(verdict_, Verdict::None);
}

void StallWatch::schedule() {
  timer_ = loop_->call_at(Clock::now() + step_, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->look();
  });
}

void StallWatch::look() {
  const std::lock_guard lock(mutex_);
  if (is_stopped_) return;
  looks_ = std::min(looks_ + 1, kLookThatJudges);
  Verdict found = looks_ == kLookThatJudges ? judge() : Verdict::None;
  // A subscriber that was busy meanwhile must not be told of a freeze that is over.
  if (found != Verdict::Frozen && verdict_ == Verdict::Frozen) verdict_ = Verdict::None;
  if (found == Verdict::Quiet && std::exchange(has_said_quiet_, true)) found = Verdict::None;
  // This comes before the verdict, and so before a reconnection. If another producer takes the
  // address in between, the subscriber then never waits at the old one while the new one is asked.
  inspection_.reset();
  if (looks_ >= kLookThatAsks) ask();
  schedule();
  if (found == Verdict::None) return;
  verdict_ = std::max(verdict_, found);
  on_verdict_();
}

StallWatch::Verdict StallWatch::judge() {
  if (is_stock_.value_or(false)) return Verdict::Quiet;
  if (!inspection_) return Verdict::None;
  try {
    const auto report = inspection_->take();
    if (!report) return inspection_->has_heard() ? Verdict::None : Verdict::Frozen;
    // Frames may be coming that this subscriber skips, or does not read.
    const bool is_active =
        report->activity && std::cmp_less(report->activity->frame_age, step_.count());
    return is_active || report->finished ? Verdict::None : Verdict::Quiet;
  } catch (const Error& error) {
    CUDAIPC_LOG(Consumer, Debug, address_.quoted() + ": No report came. " + error.what());
    return Verdict::None;
  }
}

void StallWatch::ask() {
  // A stock sink never answers. Until there is a greeting, only the lock file tells that it is
  // none.
  const bool can_answer =
      is_stock_ ? !*is_stock_ : address_.is_abstract() || has_our_lock_file(address_.path());
  if (!can_answer) return;
  try {
    inspection_.emplace(address_);
  } catch (const Error& error) {
    // The subscriber's own connection tells of a producer that has gone.
    CUDAIPC_LOG(Consumer, Debug, address_.quoted() + ": Nobody can be asked. " + error.what());
  }
}

}  // namespace cudaipc
