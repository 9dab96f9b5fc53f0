#include <cmath>
#include <cstdio>

#include "base/time_limits.hpp"
#include "common/terminal.hpp"
#include "cudaipc/commands.hpp"
#include "cudaipc/json.hpp"
#include "format/structure_text.hpp"
#include "session/consumer/discovery.hpp"

namespace cudaipc::command {
namespace {

constexpr const char* kRow = "%-11s %-7s %7s %9s %7s  %-22s %s\n";

Json to_json(const FoundStream& stream) {
  const PublisherStats report = stream.report.value_or(PublisherStats{});
  const auto if_answered = [&](const Json& value) { return stream.report ? value : Json(); };
  return {{"address", stream.address},
          {"state", name_of(stream.state)},
          {"problem", stream.problem.empty() ? Json() : Json(stream.problem)},
          {"caps", if_answered(report.caps)},
          {"transport", if_answered(name_of(report.transport))},
          {"rate", report.activity ? Json(report.activity->rate) : Json()},
          {"frame_age", frame_age_of(report)},
          {"published", if_answered(report.published)},
          {"history", if_answered(report.history)},
          {"num_clients", if_answered(report.consumers.size())}};
}

// "NV12 1920x1080", or for other caps their kind.
std::string summary_of(const std::string& caps) {
  const auto width = structure_field(caps, "width");
  if (!width) return caps.empty() ? "-" : caps.substr(0, caps.find(','));
  return structure_field(caps, "format").value_or("") + " " + *width + "x" +
         structure_field(caps, "height").value_or("");
}

std::string one_decimal(double number) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.1f", number);
  return text.data();
}

void print_row(const FoundStream& stream) {
  const auto& report = stream.report;
  const auto activity = report ? report->activity : std::nullopt;
  const std::string age =
      activity ? one_decimal(static_cast<double>(activity->frame_age) / 1e9) + " s" : "-";
  std::printf(kRow, name_of(stream.state), report ? name_of(report->transport) : "-",
              activity ? one_decimal(activity->rate).c_str() : "-", age.c_str(),
              report ? std::to_string(report->consumers.size()).c_str() : "-",
              printable(summary_of(report ? report->caps : "")).c_str(),
              printable(stream.address).c_str());
  if (stream.state == StreamState::Unreachable) tools::warn(stream.problem);
}

// False if the output cannot be written.
bool print(const std::vector<FoundStream>& streams, bool as_json) {
  for (const FoundStream& stream : streams) {
    if (as_json) {
      print_json(to_json(stream));
    } else {
      print_row(stream);
    }
  }
  return std::fflush(stdout) == 0;
}

}  // namespace

int list(const ListOptions& options) {
  const tools::StopSignals signals;
  Discovery discovery(options.folders,
                      std::chrono::milliseconds(std::llround(options.timeout_s * 1000)));
  if (!options.json)
    std::printf(kRow, "STATE", "MODE", "RATE", "AGE", "CLIENTS", "FORMAT", "ADDRESS");
  if (options.watch) {
    do {
      if (!print(discovery.changes(), options.json)) return tools::kExitFailure;
    } while (!signals.arrive_within(time_limits::kDiscoveryInterval));
    return 0;
  }
  for (discovery.scan(); !discovery.is_done();) {
    if (signals.arrived()) return tools::kExitInterrupted;
    if (!print(discovery.gather(Clock::now() + time_limits::kDiscoveryRound), options.json)) {
      return tools::kExitFailure;
    }
  }
  return 0;
}

}  // namespace cudaipc::command
