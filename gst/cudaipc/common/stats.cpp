#include "cudaipc/common/stats.hpp"

#include <initializer_list>

#include "base/error.hpp"

namespace cudaipc::gst {
namespace {

void set_counts(GstStructure* structure,
                std::initializer_list<std::pair<const char*, guint64>> counts) {
  for (const auto& [name, count] : counts) {
    gst_structure_set(structure, name, G_TYPE_UINT64, count, nullptr);
  }
}

void set_memory(GstStructure* structure, bool on_host, uint64_t regions, uint64_t bytes) {
  set_counts(structure, {{"regions", regions},
                         {"gpu-bytes", on_host ? 0 : bytes},
                         {"host-bytes", on_host ? bytes : 0}});
}

void set_skipped(GstStructure* structure, const SkipCounts& skipped) {
  set_counts(structure, {{"skipped-metas", skipped.metas}, {"skipped-events", skipped.events}});
}

GstStructure* consumer_stats(const ConsumerStats& consumer) {
  GstStructure* structure = gst_structure_new(
      "consumer", "pid", G_TYPE_INT, consumer.pid, "program", G_TYPE_STRING,
      printable(consumer.program).c_str(), "protocol", G_TYPE_STRING, protocol_name(consumer.stock),
      "delivery", G_TYPE_STRING, name_of(consumer.delivery), nullptr);
  set_counts(structure, {{"sent", consumer.sent},
                         {"dropped", consumer.dropped},
                         {"queued", consumer.queued},
                         {"held", consumer.held},
                         {"imports", consumer.imports}});
  return structure;
}

}  // namespace

Ref<GstStructure> sink_stats(const std::optional<PublisherStats>& started,
                             const SkipCounts& skipped) {
  const PublisherStats stats = started.value_or(PublisherStats{});
  Ref<GstStructure> structure(gst_structure_new("cudaipcsink-stats", "transport", G_TYPE_STRING,
                                                started ? name_of(stats.transport) : "none",
                                                nullptr));
  set_counts(structure.get(), {{"published", stats.published},
                               {"sent", stats.sent},
                               {"dropped", stats.dropped},
                               {"copied", stats.copied},
                               {"evicted", stats.evicted},
                               {"history", stats.history},
                               {"frame-age", stats.activity ? stats.activity->frame_age : kNone}});
  set_skipped(structure.get(), skipped);
  set_memory(structure.get(), stats.transport == Transport::Host, stats.regions, stats.bytes);
  Value consumers(GST_TYPE_ARRAY);
  for (const ConsumerStats& consumer : stats.consumers) {
    Value entry(GST_TYPE_STRUCTURE);
    g_value_take_boxed(entry.get(), consumer_stats(consumer));
    gst_value_array_append_value(consumers.get(), entry.get());
  }
  gst_structure_set_value(structure.get(), "consumers", consumers.get());
  return structure;
}

Ref<GstStructure> source_stats(const SubscriberStats& stats, uint64_t copied,
                               const SkipCounts& skipped) {
  Ref<GstStructure> structure(gst_structure_new(
      "cudaipcsrc-stats", "transport", G_TYPE_STRING,
      stats.transport ? name_of(*stats.transport) : "none", "protocol", G_TYPE_STRING,
      stats.transport ? protocol_name(stats.stock) : "none", nullptr));
  set_counts(structure.get(), {{"received", stats.received},
                               {"dropped", stats.dropped},
                               {"skipped", stats.skipped},
                               {"copied", copied},
                               {"imports", stats.imports},
                               {"held", stats.held},
                               {"reconnects", stats.reconnects},
                               {"frame-age", stats.frame_age}});
  set_skipped(structure.get(), skipped);
  set_memory(structure.get(), stats.transport == Transport::Host, stats.regions, stats.bytes);
  return structure;
}

}  // namespace cudaipc::gst
