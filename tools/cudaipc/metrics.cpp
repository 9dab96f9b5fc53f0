#include "cudaipc/metrics.hpp"

#include <algorithm>
#include <iomanip>
#include <map>
#include <sstream>

namespace cudaipc::command {
namespace {

// The samples of each metric, which the format wants together. It lives within one call.
class Metrics {
 public:
  // Samples with the same labels, as of one process's two connections, are added up.
  template <typename Number>
  void add(const std::string& name, const char* help, const std::string& labels, Number value) {
    auto family = std::ranges::find(families_, name, &Family::name);
    if (family == families_.end()) family = families_.insert(family, {name, help, {}});
    family->samples[labels] += static_cast<double>(value);
  }

  [[nodiscard]] std::string text() const {
    std::ostringstream text;
    text << std::setprecision(15);
    for (const auto& [name, help, samples] : families_) {
      text << "# HELP cudaipc_" << name << ' ' << help << "\n# TYPE cudaipc_" << name
           << (name.ends_with("_total") ? " counter\n" : " gauge\n");
      for (const auto& [labels, value] : samples) {
        text << "cudaipc_" << name << '{' << labels << "} " << value << '\n';
      }
    }
    return text.str();
  }

 private:
  struct Family {
    std::string name;
    const char* help;
    std::map<std::string, double> samples;
  };

  std::vector<Family> families_;
};

std::string label(const char* name, const std::string& value) {
  std::ostringstream text;
  text << name << '=' << std::quoted(printable(value));
  return text.str();
}

void add_report(const PublisherStats& report, const std::string& stream, Metrics& metrics) {
  const auto add = [&](const char* name, const char* help, auto value) {
    metrics.add(name, help, stream, value);
  };
  metrics.add("info", "The stream's transport and caps.",
              stream + "," + label("transport", name_of(report.transport)) + "," +
                  label("caps", report.caps),
              1);
  add("ended", "Whether the stream has ended.", report.finished);
  if (report.activity) {
    add("frame_age_seconds", "The time since the last frame was published.",
        static_cast<double>(report.activity->frame_age) / 1e9);
  }
  add("frames_published_total", "Frames published.", report.published);
  add("frames_copied_total", "Frames that the producer had to copy.", report.copied);
  add("frames_dropped_total", "Frames that consumers missed, past ones too.", report.dropped);
  add("consumers_evicted_total", "Consumers evicted.", report.evicted);
  add("history_frames", "Frames kept for reading by index.", report.history);
  add("memory_bytes", "The shared memory that the producer holds.", report.bytes);
  add("consumers", "Consumers connected.", report.consumers.size());
  for (const ConsumerStats& consumer : report.consumers) {
    const std::string labels = stream + "," + label("pid", std::to_string(consumer.pid)) + "," +
                               label("program", consumer.program) + "," +
                               label("delivery", name_of(consumer.delivery));
    metrics.add("consumer_frames_sent_total", "Frames that it took.", labels, consumer.sent);
    metrics.add("consumer_frames_dropped_total", "Frames that it missed.", labels,
                consumer.dropped);
    metrics.add("consumer_lag_frames", "Frames that wait for it.", labels, consumer.queued);
    metrics.add("consumer_held_frames", "Frames that it holds.", labels, consumer.held);
  }
}

}  // namespace

std::string prometheus_text(const std::vector<FoundStream>& streams) {
  Metrics metrics;
  for (const FoundStream& stream : streams) {
    const std::string labels = label("address", stream.address);
    metrics.add("up", "Whether the producer answers.", labels, stream.report.has_value());
    if (stream.report) add_report(*stream.report, labels, metrics);
  }
  return metrics.text();
}

}  // namespace cudaipc::command
