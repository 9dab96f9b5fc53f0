#pragma once

#include <algorithm>
#include <optional>

#include "base/time.hpp"
#include "base/time_limits.hpp"
#include "wire/stream.hpp"

namespace cudaipc {

// Measures a stream's rate and the age of its last frame, with no timer. PublisherCore owns it. It
// has no lock of its own: any thread calls it under the publisher's.
class ActivityMeter {
 public:
  void on_frame(Deadline now) {
    last_ = {now, last_.count + 1};
    if (last_.count == 1) older_ = newer_ = last_;
    if (now - newer_.time >= time_limits::kRateWindow) older_ = std::exchange(newer_, last_);
  }

  [[nodiscard]] std::optional<Activity> read(Deadline now) const {
    if (last_.count == 0) return std::nullopt;
    using Seconds = std::chrono::duration<double>;
    const auto frames = static_cast<double>(last_.count - older_.count);
    const Seconds span = last_.time - older_.time;
    const std::chrono::nanoseconds age = now - last_.time;
    // A stream has stopped once two frames are overdue, however slow it is.
    const bool is_running =
        span.count() > 0 && age <= std::max<Seconds>(time_limits::kRateWindow, 3 * span / frames);
    return Activity{static_cast<uint64_t>(age.count()), is_running ? frames / span.count() : 0};
  }

 private:
  struct Mark {
    Deadline time;
    uint64_t count = 0;
  };

  Mark older_;  // The rate is measured from here.
  Mark newer_;
  Mark last_;
};

}  // namespace cudaipc
