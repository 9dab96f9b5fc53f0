#pragma once

#include <atomic>

#include "cudaipc/common/refs.hpp"
#include "session/consumer/subscriber.hpp"
#include "wire/stream.hpp"

// The value of each element's ipc-stats.
namespace cudaipc::gst {

// Counts what an element could not send or restore. The element's stream owns it. The streaming
// thread adds to it, and any thread may read it.
struct SkipCounts {
  std::atomic<uint64_t> metas{0};
  std::atomic<uint64_t> events{0};
};

// `started` is empty for a sink that has never run.
Ref<GstStructure> sink_stats(const std::optional<PublisherStats>& started,
                             const SkipCounts& skipped);
Ref<GstStructure> source_stats(const SubscriberStats& stats, uint64_t copied,
                               const SkipCounts& skipped);

}  // namespace cudaipc::gst
