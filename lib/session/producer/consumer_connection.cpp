#include "session/producer/consumer_connection.hpp"

#include "base/log.hpp"

namespace cudaipc {

std::vector<FrameRef> ConsumerConnection::on_disconnected() {
  try {
    collect_releases();
  } catch (const Error& error) {
    // It has gone anyway, and all that it did not properly release is quarantined.
    CUDAIPC_LOG(Producer, Info,
                context_.address.quoted() + ": The last releases of " + name() +
                    " could not be read. " + error.what());
  }
  state_ = State::Ended;
  // The consumer may still take what is posted. In legacy mode it has closed, and will not.
  if (queue_outlives_producer_ && context_.transport != Transport::Legacy)
    ledger_.taken_through(UINT64_MAX);
  ledger_.withdraw();
  return quarantine_held_frames();
}

std::vector<FrameRef> ConsumerConnection::quarantine_held_frames() {
  auto frames = ledger_.abandon_held();
  std::erase_if(frames, [](const FrameRef& frame) { return !frame->slot; });
  for (const FrameRef& frame : frames) frame->slot->quarantine();
  return frames;
}

void ConsumerConnection::check_loan_limit() const {
  if (!ledger_.holds_too_many()) return;
  throw Error(Errc::Protocol, "It holds " + std::to_string(ledger_.held().size()) +
                                  " frames, which is past its limit. Have it release frames "
                                  "sooner, or use io-mode=copy.");
}

FlowControl::Consumer ConsumerConnection::flow_state(FlowControl::Goal goal) {
  const auto meets_goal = [&] {
    return goal == FlowControl::Goal::Room ? ledger_.has_room() : is_safe_from_exit();
  };
  if (!meets_goal()) service();
  // A posted frame outlives its producer, unless its memory is legacy.
  const bool would_lose_frames = context_.transport == Transport::Legacy
                                     ? ledger_.queued() > 0
                                     : ledger_.next_waiting() != nullptr;
  return {meets_goal(), ledger_.sent(), ledger_.released(), would_lose_frames};
}

void ConsumerConnection::note_progress(Deadline now) {
  const uint64_t progress = ledger_.sent() + ledger_.released();
  const bool was_caught_up = ledger_.outstanding() <= 1 && ledger_.dropped() == noted_drops_;
  if (progress != noted_progress_ || was_caught_up) overdue_since_ = now;
  overdue_since_ = std::min(overdue_since_, now);
  // A stock source is told of the end only by the close, so it has had no time before that.
  if (identity_.stock && was_caught_up) overdue_since_ = kForever;
  noted_progress_ = progress;
  noted_drops_ = ledger_.dropped();
}

ConsumerStats ConsumerConnection::stats() const {
  ConsumerStats stats = identity_;
  stats.sent = ledger_.sent();
  stats.dropped = ledger_.dropped();
  stats.queued = ledger_.queued();
  stats.held = ledger_.held().size();
  return stats;
}

std::string ConsumerConnection::name() const {
  const std::string program = identity_.stock ? "stock cudaipcsrc" : printable(identity_.program);
  return "consumer " + std::to_string(identity_.pid) + " (" + program + ")";
}

}  // namespace cudaipc
