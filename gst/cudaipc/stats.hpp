#pragma once

#include "refs.hpp"
#include "session/subscriber.hpp"
#include "wire/stream.hpp"

// The value of each element's ipc-stats.
namespace cudaipc::gst {

// `started` is empty for a sink that has never run.
Ref<GstStructure> sink_stats(const std::optional<PublisherStats>& started, uint64_t skipped_metas);
Ref<GstStructure> source_stats(const SubscriberStats& stats, uint64_t copied,
                               uint64_t skipped_metas);

}  // namespace cudaipc::gst
