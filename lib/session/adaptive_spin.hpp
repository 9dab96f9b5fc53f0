#pragma once

#include <chrono>

#include "base/time.hpp"
#include "base/time_limits.hpp"

namespace cudaipc {

// Decides whether a wait should spin before it sleeps. A sleep costs about 50 us to end, which
// would cap a stream with a short queue at some 20,000 frames a second. So a thread whose last
// wait was that short spins briefly; at camera rates it never does. The waiting thread's object
// owns it, and only that thread calls it.
class AdaptiveSpin {
 public:
  explicit AdaptiveSpin(Clock::duration longest) : longest_(longest) {}

  // Call it when a wait begins. Spin until the time that it returns.
  Deadline begin() {
    began_ = Clock::now();
    return last_was_short_ ? began_ + longest_ : began_;
  }

  void end() { last_was_short_ = Clock::now() - began_ < time_limits::kShortWait; }

 private:
  Clock::duration longest_;
  Deadline began_;
  bool last_was_short_ = false;
};

}  // namespace cudaipc
