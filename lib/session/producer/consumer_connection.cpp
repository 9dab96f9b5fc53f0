#include "session/producer/consumer_connection.hpp"

namespace cudaipc {

std::vector<FrameRef> ConsumerConnection::hang_up() {
  try {
    collect();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // It has gone anyway, and all that it did not properly release is written off.
  }
  state_ = State::Ended;
  // A legacy link lingers until the consumer itself closes, so that one will take no more.
  if (queue_outlives_us_ && stream_.transport != Transport::Legacy)
    ledger_.taken_through(UINT64_MAX);
  ledger_.withdraw();
  return write_off_loans();
}

std::vector<FrameRef> ConsumerConnection::write_off_loans() {
  auto frames = ledger_.abandon_held();
  for (const FrameRef& frame : frames) frame->slot->quarantine();
  return frames;
}

void ConsumerConnection::check_loan_limit() const {
  if (!ledger_.holds_too_many()) return;
  throw Error(Errc::Protocol, "It holds " + std::to_string(ledger_.held().size()) +
                                  " frames, which is past its limit. Have it release frames "
                                  "sooner, or use io-mode=copy.");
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
