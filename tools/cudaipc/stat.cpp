#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <set>

#include "base/error.hpp"
#include "common/terminal.hpp"
#include "cudaipc/commands.hpp"
#include "cudaipc/json.hpp"
#include "cudaipc/metrics.hpp"

namespace cudaipc::command {
namespace {

constexpr int64_t kAnswerMs = 3000;

// A producer's counters at one moment. It is a plain value.
struct Sample {
  PublisherStats stats;
  Deadline time;
};

Sample take_sample(const std::string& address) {
  return {.stats = inspect(address, deadline_after_ms(kAnswerMs)), .time = Clock::now()};
}

double frame_rate(const Sample& before, const Sample& now) {
  // The count starts again if another producer has taken the address.
  if (now.stats.published < before.stats.published) return 0;
  return static_cast<double>(now.stats.published - before.stats.published) /
         std::chrono::duration<double>(now.time - before.time).count();
}

Json to_json(const PublisherStats& stats, double rate) {
  Json consumers = Json::array();
  for (const ConsumerStats& consumer : stats.consumers) {
    consumers.push_back({{"pid", consumer.pid},
                         {"program", consumer.program},
                         {"protocol", protocol_name(consumer.stock)},
                         {"delivery", name_of(consumer.delivery)},
                         {"sent", consumer.sent},
                         {"lag", consumer.queued},
                         {"held", consumer.held},
                         {"dropped", consumer.dropped}});
  }
  return {{"caps", stats.caps},
          {"transport", name_of(stats.transport)},
          {"ended", stats.finished},
          {"rate", rate},
          {"published", stats.published},
          {"copied", stats.copied},
          {"dropped", stats.dropped},
          {"evicted", stats.evicted},
          {"history", stats.history},
          {"bytes", stats.bytes},
          {"regions", stats.regions},
          {"consumers", consumers},
          {"frame_age", frame_age_of(stats)}};
}

void print_consumers(const std::vector<ConsumerStats>& consumers) {
  std::printf("\n%8s  %-16s %-10s %-9s %9s %5s %5s %8s\n", "PID", "PROGRAM", "PROTOCOL", "DELIVERY",
              "SENT", "LAG", "HELD", "DROPPED");
  for (const ConsumerStats& consumer : consumers) {
    std::printf("%8s  %-16s %-10s %-9s %9" PRIu64 " %5" PRIu64 " %5" PRIu64 " %8" PRIu64 "\n",
                consumer.pid != 0 ? std::to_string(consumer.pid).c_str() : "?",
                consumer.program.empty() ? "?" : printable(consumer.program).c_str(),
                protocol_name(consumer.stock), name_of(consumer.delivery), consumer.sent,
                consumer.queued, consumer.held, consumer.dropped);
  }
}

void print_text(const PublisherStats& stats, double rate) {
  std::printf("caps       %s\n", stats.caps.empty() ? "none yet" : printable(stats.caps).c_str());
  std::printf("transport  %s\n", name_of(stats.transport));
  std::printf("rate       %.1f frames/s%s\n", rate, stats.finished ? "; the stream has ended" : "");
  if (stats.activity) {
    std::printf("frame age  %.3f s\n", static_cast<double>(stats.activity->frame_age) / 1e9);
  }
  std::printf("frames     %" PRIu64 " published, %" PRIu64 " copied, %" PRIu64 " dropped, %" PRIu64
              " in the history\n",
              stats.published, stats.copied, stats.dropped, stats.history);
  std::printf("memory     %s on the %s, in %" PRIu64 " region%s\n",
              byte_count_text(stats.bytes).c_str(),
              stats.transport == Transport::Host ? "host" : "GPU", stats.regions,
              stats.regions == 1 ? "" : "s");
  std::printf("consumers  %zu connected, %" PRIu64 " evicted\n", stats.consumers.size(),
              stats.evicted);
  if (!stats.consumers.empty()) print_consumers(stats.consumers);
}

// A producer that does not answer is a result here, and no failure.
void print_metrics(const std::vector<std::string>& addresses) {
  Discovery producers({}, std::chrono::milliseconds(kAnswerMs));
  for (const std::string& address : std::set(addresses.begin(), addresses.end())) {
    producers.ask(address);
  }
  const std::vector<FoundStream> streams = producers.gather(kForever);
  for (const FoundStream& stream : streams) {
    if (!stream.report) tools::warn(stream.problem);
  }
  std::fputs(prometheus_text(streams).c_str(), stdout);
}

}  // namespace

int stat(const StatOptions& options) {
  if (options.prometheus) {
    print_metrics(options.addresses);
    return 0;
  }
  const std::string& address = options.addresses.front();
  const tools::StopSignals signals;
  const std::chrono::milliseconds interval(static_cast<int64_t>(options.interval_s * 1000));
  const bool redraw = options.watch && isatty(STDOUT_FILENO) != 0;
  Sample before = take_sample(address);
  while (!signals.arrive_within(interval)) {
    Sample now = take_sample(address);
    if (options.json) {
      print_json(to_json(now.stats, frame_rate(before, now)));
    } else {
      if (redraw) std::fputs("\033[H\033[J", stdout);
      print_text(now.stats, frame_rate(before, now));
      if (options.watch && !redraw) std::puts("");
    }
    if (!options.watch) return 0;
    if (std::fflush(stdout) != 0) return tools::kExitFailure;
    before = std::move(now);
  }
  return options.watch ? 0 : tools::kExitInterrupted;
}

}  // namespace cudaipc::command
