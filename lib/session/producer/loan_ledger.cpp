#include "session/producer/loan_ledger.hpp"

#include <algorithm>

namespace cudaipc {

LoanLedger::LoanLedger(Delivery delivery, uint32_t queue_limit, uint32_t loan_limit,
                       TakeBack take_back)
    : delivery_(delivery),
      queue_limit_(queue_limit),
      loan_limit_(loan_limit),
      take_back_(std::move(take_back)) {}

void LoanLedger::offer(FrameRef frame) {
  if (delivery_ == Delivery::Latest) drop_oldest(queue_limit_ - 1);
  waiting_.push_back({std::move(frame), offered_++});
}

const LoanLedger::Entry* LoanLedger::next_waiting() const {
  return waiting_.empty() ? nullptr : &waiting_.front();
}

void LoanLedger::post(uint64_t begin, uint64_t loan) {
  Entry& entry = posted_.emplace_back(std::move(waiting_.front()));
  waiting_.pop_front();
  entry.begin = begin;
  entry.loan = loan;
}

void LoanLedger::hand_over(uint64_t loan, FrameRef lent) {
  waiting_.front().frame = std::move(lent);
  post(loan, loan);
  taken_through(loan);
}

void LoanLedger::take_oldest_posted() {
  held_.push_back(std::move(posted_.front()));
  posted_.pop_front();
  ++sent_;
}

void LoanLedger::taken_through(uint64_t position) {
  while (!posted_.empty() && posted_.front().loan <= position) take_oldest_posted();
}

bool LoanLedger::release(uint64_t loan) {
  // Records are taken in order, so a release also tells of the takes before it.
  taken_through(loan);
  const auto found = std::ranges::lower_bound(held_, loan, {}, &Entry::loan);
  if (found == held_.end() || found->loan != loan) return false;
  held_.erase(found);
  return true;
}

bool LoanLedger::drop_oldest(size_t keep) {
  const uint64_t before = dropped_;
  while (queued() > keep) {
    if (!posted_.empty() && !take_back_(posted_.front().begin, posted_.front().loan)) {
      take_oldest_posted();
      continue;
    }
    (posted_.empty() ? waiting_ : posted_).pop_front();
    ++dropped_;
  }
  return dropped_ != before;
}

void LoanLedger::drop_waiting() {
  dropped_ += waiting_.size();
  waiting_.clear();
}

void LoanLedger::drop_unoffered(uint64_t count) {
  offered_ += count;
  dropped_ += count;
}

void LoanLedger::withdraw() {
  const uint64_t before = dropped_;
  drop_oldest(0);
  dropped_ = before;
}

std::vector<FrameRef> LoanLedger::abandon_held() {
  std::vector<FrameRef> frames;
  frames.reserve(held_.size());
  for (Entry& entry : held_) frames.push_back(std::move(entry.frame));
  held_.clear();
  return frames;
}

}  // namespace cudaipc
