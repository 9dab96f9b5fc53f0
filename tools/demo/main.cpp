// Starts a producer and two consumers, and compares what each of them saw.
#include <poll.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <sstream>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "common/child.hpp"
#include "common/terminal.hpp"
#include "cuda/driver.hpp"
#include "demo/reference.hpp"
#include "demo/roles.hpp"

namespace cudaipc::demo {
namespace {

constexpr const char* kUsage =
    "usage: ./run demo [VIDEO]\n\n"
    "Decodes VIDEO once, or makes a pattern, and shares it with two consumer processes. One of\n"
    "them makes each frame into a model's input. Every frame is checked against the producer's\n"
    "own, and every input against a reference that is worked out on the CPU.\n";
constexpr const char* kProducerFlag = "--as-producer";
constexpr const char* kConsumerFlag = "--as-consumer";

// A frame as one process reported it. It is a plain value.
struct FrameReport {
  uint64_t checksum = 0;
  uint64_t time = 0;
  uint64_t idle_since = 0;
};

// The same for a model's input.
struct InputReport {
  bool is_right = false;
  uint64_t nanoseconds = 0;
};

// A child, and what it has reported. supervise() owns it, and calls it on the main thread.
struct Process {
  Process(std::string title, std::vector<std::string> arguments)
      : name(std::move(title)), child(std::move(arguments)) {}

  void read_reports() {
    if (child.output_ended()) return;
    while (const auto line = child.read_line(kNoWait)) {
      std::istringstream words(*line);
      std::string kind;
      words >> kind >> std::ws;
      if (kind == "stream") std::getline(words, stream);
      if (kind == "decoded") words >> decoding_ns;
      if (kind == "done") words >> transport >> copies;
      if (FrameReport frame;
          kind == "frame" && words >> frame.checksum >> frame.time >> frame.idle_since) {
        frames.push_back(frame);
      }
      if (InputReport input; kind == "input" && words >> input.is_right >> input.nanoseconds) {
        inputs.push_back(input);
      }
    }
    if (!child.output_ended()) return;
    const std::string failure = child.wait();
    if (!failure.empty()) throw std::runtime_error("The " + name + " " + failure + ".");
  }

  std::string name;
  tools::Child child;
  std::string stream;
  std::string transport;
  uint64_t copies = 0;
  uint64_t decoding_ns = 0;
  std::vector<FrameReport> frames;
  std::vector<InputReport> inputs;
};

using Processes = std::array<Process, 3>;  // The producer comes first.

// False if interrupted.
bool run_to_end(Processes& processes, const tools::StopSignals& signals) {
  tools::ProgressLine progress;
  while (!std::ranges::all_of(processes,
                              [](const Process& each) { return each.child.output_ended(); })) {
    std::vector<pollfd> fds{{.fd = signals.fd(), .events = POLLIN, .revents = 0}};
    for (const Process& process : processes) {
      fds.push_back({.fd = process.child.fd(), .events = POLLIN, .revents = 0});
    }
    poll(fds.data(), fds.size(), -1);
    if (signals.arrived()) return false;
    for (Process& process : processes) process.read_reports();
    progress.show(-1, std::to_string(processes[0].frames.size()) + " frames shared");
  }
  return true;
}

double per_second(size_t frames, uint64_t nanoseconds) {
  return nanoseconds == 0 ? 0
                          : 1e9 * static_cast<double>(frames) / static_cast<double>(nanoseconds);
}

double frame_rate(const std::vector<FrameReport>& frames) {
  // The first frame waits for the consumers to start, so timing begins with the second.
  return frames.size() < 3 ? 0 : per_second(frames.size() - 2, frames.back().time - frames[1].time);
}

uint64_t median(std::vector<uint64_t> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

// Returns whether the consumer saw exactly the producer's frames.
bool print_consumer(const Process& consumer, const std::vector<FrameReport>& sent) {
  size_t wrong = 0;
  std::vector<uint64_t> latencies;
  for (size_t i = 0; i < std::min(sent.size(), consumer.frames.size()); ++i) {
    const FrameReport& frame = consumer.frames[i];
    wrong += frame.checksum != sent[i].checksum ? 1 : 0;
    latencies.push_back(frame.time - std::max(sent[i].time, frame.idle_since));
  }
  std::printf("%-26s %7zu %6zu %9.0f %7" PRIu64 " %10" PRIu64 " us\n", consumer.name.c_str(),
              consumer.frames.size(), wrong, frame_rate(consumer.frames), consumer.copies,
              median(latencies) / 1000);
  return wrong == 0 && consumer.frames.size() == sent.size();
}

// Returns whether the consumer made the right input of each of the producer's frames.
bool print_inputs(const Process& consumer, const std::vector<FrameReport>& sent) {
  size_t wrong = 0;
  std::vector<uint64_t> times;
  for (size_t i = 0; i < std::min(sent.size(), consumer.inputs.size()); ++i) {
    // The reference is made from the consumer's pixels, so those must be right too.
    const bool has_right_pixels = consumer.frames.at(i).checksum == sent[i].checksum;
    wrong += has_right_pixels && consumer.inputs[i].is_right ? 0 : 1;
    times.push_back(consumer.inputs[i].nanoseconds);
  }
  std::printf("%-26s %7zu %6zu %9.0f\n", "model's input", consumer.inputs.size(), wrong,
              per_second(1, median(times)));
  return wrong == 0 && consumer.inputs.size() == sent.size();
}

std::string describe_transport(const std::string& transport) {
  if (transport == "mmap") return "mmap (GPU memory, shared by file descriptor)";
  if (transport == "legacy") return "legacy (GPU memory, shared by CUDA IPC handle)";
  const std::string reason = why_no_gpu();
  return transport + " (host memory" +
         (reason.empty() ? ")" : ", as there is no GPU)\n           " + reason);
}

int print_results(const Processes& processes) {
  const Process& producer = processes[0];
  std::printf("stream     %s\ntransport  %s\n", printable(producer.stream).c_str(),
              describe_transport(producer.transport).c_str());
  std::printf(
      "input      (3, %d, %d) float32, letterboxed and normalised, from imported frames\n\n",
      kInputSide, kInputSide);
  std::printf("%-26s %7s %6s %9s %7s %13s\n", "stage", "frames", "wrong", "frames/s", "copies",
              "latency p50");
  if (producer.decoding_ns != 0) {
    std::printf("%-26s %7zu %6s %9.0f\n", "decoder", producer.frames.size(), "",
                per_second(producer.frames.size(), producer.decoding_ns));
  }
  std::printf("%-26s %7zu %6s %9.0f %7" PRIu64 "\n", producer.name.c_str(), producer.frames.size(),
              "", frame_rate(producer.frames), producer.copies);
  bool exact = print_consumer(processes[1], producer.frames);
  exact &= print_consumer(processes[2], producer.frames);
  exact &= print_inputs(processes[1], producer.frames);
  if (!exact) {
    std::puts("\nFAILED: frames were wrong or missing. `./run exec cudaipc doctor` may say why.");
    return tools::kExitFailure;
  }
  std::printf(
      "\nOK: both consumers got all %zu frames, each equal to the producer's, and each of the\n"
      "model's inputs matches a reference that was worked out apart from the library.\n\n"
      "The checks set the producer's and the consumers' rates, and are left out of the other\n"
      "figures. `./run bench` measures each stage at full speed.\n",
      producer.frames.size());
  if (producer.decoding_ns == 0) std::puts("`./run demo VIDEO` also decodes a file.");
  return 0;
}

int supervise(const std::string& video) {
  const tools::StopSignals signals;
  const std::string address = tools::private_address();
  Processes processes{Process("producer", {kProducerFlag, address, video}),
                      Process("consumer, io-mode=import", {kConsumerFlag, address, "import"}),
                      Process("consumer, io-mode=copy", {kConsumerFlag, address, "copy"})};
  return run_to_end(processes, signals) ? print_results(processes) : tools::kExitInterrupted;
}

int run(std::vector<std::string> arguments) {
  const std::string first = arguments.empty() ? "" : arguments[0];
  if (arguments.size() == 3 && (first == kProducerFlag || first == kConsumerFlag)) {
    tools::end_with_parent();
    (first == kProducerFlag ? produce : consume)(arguments[1], arguments[2]);
    return 0;
  }
  if (first == "-h" || first == "--help") {
    std::fputs(kUsage, stdout);
    return 0;
  }
  if (first == "--") arguments.erase(arguments.begin());
  if (arguments.size() > 1 || (first != "--" && first.starts_with('-'))) {
    std::fputs(kUsage, stderr);
    return tools::kExitUsage;
  }
  if (arguments.empty()) return supervise("");
  if (arguments[0].empty()) throw std::runtime_error("The name of the video is empty.");
  return supervise(arguments[0]);
}

}  // namespace
}  // namespace cudaipc::demo

int main(int argc, char** argv) {
  return cudaipc::tools::report_errors("demo",
                                       [&] { return cudaipc::demo::run({argv + 1, argv + argc}); });
}
