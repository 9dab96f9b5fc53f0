#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "frame/published_frame.hpp"
#include "wire/stream.hpp"

namespace cudaipc {

// The loan rules for one consumer, free of sockets, threads and GPUs. A frame is
//
//   waiting  meant for the consumer, but not yet where it can see it;
//   posted   in its queue, from which it may take the frame or we may take it back;
//   held     taken, and untouchable until it is released.
//
// Every frame offered is in the end counted once: as sent when it is taken, or as dropped.
// A ConsumerConnection owns it, and calls it under the publisher's lock.
class LoanLedger {
 public:
  struct Entry {
    FrameRef frame;
    uint64_t sequence = 0;
    uint64_t begin = 0;  // Where its record begins in the queue.
    uint64_t loan = 0;   // Where it ends. Loans only ever rise.
  };

  // Removes a posted record from the queue. False if the consumer has taken it.
  using TakeBack = std::function<bool(uint64_t begin, uint64_t end)>;

  LoanLedger(Delivery delivery, uint32_t queue_limit, uint32_t loan_limit, TakeBack take_back = {});

  // A lossless consumer's producer waits for this before each offer.
  [[nodiscard]] bool has_room() const { return queued() < queue_limit_; }
  // For a latest consumer, pushes the oldest frame out of a full queue.
  void offer(FrameRef frame);

  [[nodiscard]] const Entry* next_waiting() const;
  // The next waiting frame is now in the queue.
  void post(uint64_t begin, uint64_t loan);
  // The next waiting frame went straight to the consumer, as `lent`: itself, or a copy.
  void hand_over(uint64_t loan, FrameRef lent);

  // The consumer has taken every record up to this position.
  void taken_through(uint64_t position);
  // False if there is no such loan.
  bool release(uint64_t loan);
  [[nodiscard]] bool holds_too_many() const { return held_.size() > loan_limit_; }

  // Drops the oldest frames until `keep` are queued. Returns whether any was dropped.
  bool drop_oldest(size_t keep);
  // Drops the frames that are not posted yet.
  void drop_waiting();
  // Counts frames that were meant for the consumer but will never be offered.
  void drop_unoffered(uint64_t count);
  // Empties the queue of a consumer that wants no more. That is no loss, and is not counted.
  void withdraw();
  // Gives up on the frames that are held. The consumer may still read them.
  std::vector<FrameRef> abandon_held();

  [[nodiscard]] const std::deque<Entry>& posted() const { return posted_; }
  [[nodiscard]] const std::deque<Entry>& held() const { return held_; }
  [[nodiscard]] size_t queued() const { return waiting_.size() + posted_.size(); }
  [[nodiscard]] size_t outstanding() const { return queued() + held_.size(); }
  [[nodiscard]] uint64_t released() const { return sent_ - held_.size(); }
  [[nodiscard]] uint64_t offered() const { return offered_; }
  [[nodiscard]] uint64_t sent() const { return sent_; }
  [[nodiscard]] uint64_t dropped() const { return dropped_; }

 private:
  void take_oldest_posted();

  Delivery delivery_;
  uint32_t queue_limit_;
  uint32_t loan_limit_;
  TakeBack take_back_;
  std::deque<Entry> waiting_;
  std::deque<Entry> posted_;
  std::deque<Entry> held_;
  uint64_t offered_ = 0;
  uint64_t sent_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace cudaipc
