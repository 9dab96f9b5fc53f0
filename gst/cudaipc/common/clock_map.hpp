#pragma once

#include <gst/gst.h>

#include <cstdint>
#include <optional>

#include "cudaipc/common/refs.hpp"

namespace cudaipc::gst {

// Relates an element's running time to CLOCK_MONOTONIC, on which frames carry their times between
// processes. Each element's stream owns one, and only its streaming thread calls it.
class ClockMap {
 public:
  // The monotonic time at which the element's running time was 0. Nothing while it has no clock.
  std::optional<int64_t> origin(GstElement* element);

 private:
  Ref<GstClock> monotonic_clock_;  // The last clock that was found to be CLOCK_MONOTONIC itself.
};

}  // namespace cudaipc::gst
