#pragma once

#include <deque>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "base/warnings.hpp"
#include "batch/alignment.hpp"
#include "session/consumer/subscriber.hpp"

namespace cudaipc {

// One stream of a LiveCameras, with the frames that wait for a batch. That set owns it, and calls
// it under its lock. It never waits.
class LiveCamera {
 public:
  struct Taken {
    Frame frame;
    bool after_gap = false;
  };

  // How many frames wait here, and whether a further one replaces the oldest or stays with the
  // subscriber.
  struct Queue {
    size_t depth = 1;
    bool replaces = false;
  };

  LiveCamera(SubscriberOptions options, Queue queue, Warnings& warnings);

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] int fd() { return subscriber_.fd(); }
  [[nodiscard]] SubscriberStats stats() const;

  // Call it when fd() has become readable.
  void mark_readable() { is_readable_ = true; }
  // Whether read() has more to do without another such call.
  [[nodiscard]] bool has_more_to_read() const;
  // Takes in what has come. A failure ends only this camera, with a warning.
  void read(Deadline now);

  void describe(CameraQueue& queue) const;
  [[nodiscard]] Deadline last_heard() const { return last_heard_; }
  // The frame at `place` in the queue. Those before it are dropped.
  Taken take(size_t place);
  // A frame that was taken has reached no batch.
  void mark_lost();
  // A batch has waited for it in vain.
  void mark_missed(Deadline now);

  // Whether it will never give another frame.
  [[nodiscard]] bool is_over() const { return has_ended_ && waiting_.empty(); }
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }

 private:
  struct Waiting {
    Taken taken;
    Deadline since;
  };

  void accept(Frame frame, Deadline now);
  void drop_oldest();
  void drop_unsafe_frames();
  void warn(const std::string& text);

  const std::string address_;
  const Queue queue_;
  Warnings& warnings_;
  Subscriber subscriber_;

  std::deque<Waiting> waiting_;
  bool is_readable_ = true;
  bool is_connected_ = false;
  bool is_frozen_ = false;
  Deadline last_heard_;
  bool has_gap_ = false;  // Before the next frame to come.
  uint64_t dropped_ = 0;  // Here, beyond those that the subscriber counts.
  FormatRef refused_format_;
  bool has_ended_ = false;
  std::optional<Error> failure_;
};

}  // namespace cudaipc
