#pragma once

#include <gst/gst.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "batch/transform.hpp"

namespace cudaipc::demo {

// Makes buffers into the input that reference.hpp describes, where they lie. A consumer owns it,
// and calls it on its streaming thread.
class InputMaker {
 public:
  struct Input {
    std::vector<float> values;  // A copy on the host.
    uint64_t nanoseconds = 0;   // Until it was complete, before that copy.
  };

  InputMaker();

  Input make(GstBuffer* buffer, GstCaps* caps);

 private:
  std::shared_ptr<Gpu> gpu_;
  Transform transform_;
};

}  // namespace cudaipc::demo
