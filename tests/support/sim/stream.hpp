// Streams and events.
#pragma once

#include <cuda.h>

#include <functional>
#include <memory>

#include "context.hpp"

namespace cudaipc::sim {

struct Stream {
  std::shared_ptr<Context> context;
  std::shared_ptr<Queue> queue;
  unsigned int flags = 0;

  Marker submit(std::function<void()> work, const Marker& after = {}) const;

  // Waits for `marker`, then reports any illegal access that the work made.
  void wait(const Marker& marker) const;
};

// Also takes the handles of the current context's default streams.
Stream find_stream(CUstream handle);

void forget_streams_and_events(const Context& context);

}  // namespace cudaipc::sim
