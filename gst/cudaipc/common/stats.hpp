#pragma once

#include <atomic>

#include "cudaipc/common/refs.hpp"
#include "session/consumer/subscriber.hpp"
#include "wire/stream.hpp"

// The value of each element's ipc-stats.
namespace cudaipc::gst {

// What an element could not send or restore.
struct Skipped {
  std::atomic<uint64_t> metas{0};
  std::atomic<uint64_t> events{0};
};

// `started` is empty for a sink that has never run.
Ref<GstStructure> sink_stats(const std::optional<PublisherStats>& started, const Skipped& skipped);
Ref<GstStructure> source_stats(const SubscriberStats& stats, uint64_t copied,
                               const Skipped& skipped);

}  // namespace cudaipc::gst
