#include "batch/live_camera.hpp"

#include "base/log.hpp"
#include "base/time_limits.hpp"
#include "preprocess/source.hpp"

namespace cudaipc {

LiveCamera::LiveCamera(SubscriberOptions options, Queue queue, Warnings& warnings)
    : address_(options.address),
      queue_(queue),
      warnings_(warnings),
      subscriber_(std::move(options)) {}

SubscriberStats LiveCamera::stats() const {
  SubscriberStats stats = subscriber_.stats();
  stats.received -= dropped_ + waiting_.size();
  stats.dropped += dropped_;
  return stats;
}

bool LiveCamera::has_more_to_read() const {
  return is_readable_ && !has_ended_ && (queue_.replaces || waiting_.size() < queue_.depth);
}

void LiveCamera::read(Deadline now) {
  if (!has_more_to_read()) return;
  try {
    // A camera that is faster than this loop must not keep it from the others.
    for (size_t reads = 0; has_more_to_read() && reads <= queue_.depth; ++reads) {
      Received received = subscriber_.next(kNoWait);
      if (received.frame) accept(std::move(received.frame), now);
      if (received.kind == Received::Kind::Notice) {
        warnings_.add(std::move(received.notice));
        if (!subscriber_.stats().connected) drop_unsafe_frames();
      }
      is_readable_ = received.kind != Received::Kind::TimedOut;
      has_ended_ = received.kind == Received::Kind::EndOfStream;
    }
  } catch (const Error& error) {
    has_ended_ = true;
    failure_ = error;
    drop_unsafe_frames();
    warn(std::string("gives no more frames. ") + error.what());
  }
  const bool was_connected = is_connected_;
  is_connected_ = !has_ended_ && subscriber_.stats().connected;
  if (is_connected_ && !was_connected) last_heard_ = now;
}

void LiveCamera::accept(Frame frame, Deadline now) {
  last_heard_ = now;
  if (std::exchange(is_frozen_, false)) {
    CUDAIPC_LOG(Batch, Info, "\"" + printable(address_) + "\" gives frames again.");
  }
  try {
    describe_source(frame.format()->video(), frame.picture());
  } catch (const Error& error) {
    // It would fail the whole batch, and the camera's next caps may be good again.
    if (std::exchange(refused_format_, frame.format()) != frame.format()) {
      warn(std::string("has frames that are dropped. ") + error.what());
    }
    ++dropped_;
    has_gap_ = true;
    return;
  }
  const bool after_gap = std::exchange(has_gap_, false) || frame.after_gap();
  waiting_.push_back({{std::move(frame), after_gap}, now});
  if (waiting_.size() <= queue_.depth) return;
  // Newer frames take a frame's place, and must not put off the batch that it was waiting for.
  const Deadline since = waiting_.front().since;
  drop_oldest();
  waiting_.front().since = since;
}

void LiveCamera::drop_oldest() {
  waiting_.pop_front();
  mark_lost();
}

void LiveCamera::mark_lost() {
  ++dropped_;
  (waiting_.empty() ? has_gap_ : waiting_.front().taken.after_gap) = true;
}

// The driver promises nothing of legacy memory whose producer may have exited.
void LiveCamera::drop_unsafe_frames() {
  if (subscriber_.stats().transport != Transport::Legacy) return;
  while (!waiting_.empty()) drop_oldest();
}

void LiveCamera::describe(CameraQueue& queue) const {
  queue.is_awaited = is_connected_ && !is_frozen_;
  queue.times.clear();
  for (const Waiting& each : waiting_) queue.times.push_back(each.taken.frame.info().clock_time);
  queue.waiting_since = waiting_.empty() ? kForever : waiting_.front().since;
}

LiveCamera::Taken LiveCamera::take(size_t place) {
  for (; place > 0; --place) drop_oldest();
  Taken taken = std::move(waiting_.front().taken);
  waiting_.pop_front();
  return taken;
}

void LiveCamera::mark_missed(Deadline now) {
  if (!is_connected_ || is_frozen_ || now - last_heard_ < time_limits::kFrozenCamera) return;
  is_frozen_ = true;
  CUDAIPC_LOG(Batch, Info,
              "\"" + printable(address_) + "\" is silent, so batches stop waiting for it.");
}

void LiveCamera::warn(const std::string& text) {
  const std::string warning = "The camera at \"" + printable(address_) + "\" " + text;
  CUDAIPC_LOG(Batch, Warning, warning);
  warnings_.add(warning);
}

}  // namespace cudaipc
