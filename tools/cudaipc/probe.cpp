#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <deque>
#include <filesystem>
#include <future>
#include <map>

#include "base/cpus.hpp"
#include "base/error.hpp"
#include "cuda/driver.hpp"
#include "cudaipc/video_files.hpp"
#include "cudaipc/video_report.hpp"

namespace cudaipc::command {
namespace {

using namespace std::chrono_literals;

// What may be wrong with a file of a folder. It is a plain value.
struct Problem {
  const char* name;
  const char* summary;
};

constexpr Problem kFails{"fails", "will fail: remove or replace those"};
constexpr Problem kDamaged{"damaged", "may lack frames: copy those again"};
constexpr Problem kLongGop{"long-gop", "will be slow to seek in: encode those with ffmpeg -g 30"};
constexpr Problem kNoNvdec{"no-nvdec", "will decode on the CPU: encode those as 8-bit 4:2:0 H.264"};

using Findings = std::vector<std::pair<Problem, std::string>>;

std::string value_text(const Json& value) {
  if (value.is_string()) return printable(value.get<std::string>());
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  if (!value.is_number_float()) return value.dump();
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.3f", value.get<double>());
  return text.data();
}

void print_text(const Json& report) {
  for (const auto& field : report.items()) {
    if (field.value().is_null()) continue;
    std::printf("%-12s %s\n", field.key().c_str(), value_text(field.value()).c_str());
  }
}

bool has_bad_frames(const Json& report) {
  return report["bad_frames"].is_number() && report["bad_frames"] != 0;
}

Json report_or_error(const VideoReporter& reporter, const std::string& path) {
  Json entry{{"path", path}, {"problems", Json::array()}, {"error", nullptr}};
  try {
    if (const Json report = reporter.report(path); !report.is_null()) entry.update(report);
  } catch (const Error& error) {
    entry["error"] = error.what();
  }
  return entry;
}

Findings findings_in(const Json& entry, uint64_t max_gop) {
  const auto text = [&](const char* field) { return value_text(entry[field]); };
  // The library's messages name the file themselves.
  if (!entry["error"].is_null()) return {{kFails, text("error")}};
  const std::string name = tools::in_quotes(entry["path"].get<std::string>());
  Findings found;
  if (has_bad_frames(entry)) {
    found.emplace_back(kFails, name + " has " + text("frames") + " frames, of which " +
                                   text("bad_frames") + " cannot be decoded.");
  }
  if (!entry["warning"].is_null()) found.emplace_back(kDamaged, text("warning"));
  if (entry["longest_gop"].get<uint64_t>() > max_gop)
    found.emplace_back(kLongGop, name + " has a GOP of " + text("longest_gop") + " frames.");
  if (entry["decoder"] == "cpu") {
    found.emplace_back(kNoNvdec, name + " is " + text("codec") + " in " + text("format") + " at " +
                                     text("width") + "x" + text("height") + ".");
  }
  return found;
}

void print_summary(const ProbeOptions& options, size_t files,
                   const std::map<std::string, size_t>& counts) {
  std::printf("Checked %zu video%s%s\n", files, files == 1 ? "" : "s",
              counts.empty() ? ", and found no problem." : ":");
  for (const Problem& problem : {kFails, kDamaged, kLongGop, kNoNvdec}) {
    if (const auto found = counts.find(problem.name); found != counts.end())
      std::printf("  %zu %s.\n", found->second, problem.summary);
  }
  if (!options.decoder) std::puts("Add --decoder to find those that NVDEC does not take.");
  if (!options.every_frame) std::puts("Add --every-frame to find damage within a file.");
}

int probe_folder(const ProbeOptions& options, const std::vector<std::string>& files,
                 const tools::StopSignals& signals) {
  // Every file would be reported, and none would be at fault.
  if (const std::string reason = options.decoder ? why_no_gpu() : ""; !reason.empty()) {
    throw Error(Errc::Unavailable, "NVDEC cannot be asked, because " + reason +
                                       ". Run this where the GPU is, or leave out --decoder.");
  }
  const VideoReporter reporter(options, signals);
  const size_t at_once = std::max(2 * usable_cpus(), 16U);
  std::deque<std::future<Json>> coming;
  std::map<std::string, size_t> counts;
  tools::ProgressLine progress;
  for (size_t done = 0; done < files.size(); ++done) {
    while (coming.size() < std::min(at_once, files.size() - done)) {
      coming.push_back(std::async(std::launch::async, report_or_error, std::cref(reporter),
                                  std::cref(files[done + coming.size()])));
    }
    for (bool is_ready = false; !is_ready;) {
      progress.show(static_cast<double>(done) / static_cast<double>(files.size()),
                    std::to_string(done) + " of " + std::to_string(files.size()) + " videos");
      is_ready = coming.front().wait_for(100ms) == std::future_status::ready;
    }
    Json entry = coming.front().get();
    coming.pop_front();
    if (signals.arrived()) return tools::kExitInterrupted;

    for (const auto& [problem, text] : findings_in(entry, options.max_gop)) {
      ++counts[problem.name];
      entry["problems"].push_back(problem.name);
      if (options.json) continue;
      progress.clear();
      std::printf("%-9s %s\n", problem.name, text.c_str());
    }
    if (!options.json) continue;
    if (isatty(STDOUT_FILENO) != 0) progress.clear();
    print_json(entry);
  }
  progress.clear();
  if (!options.json) print_summary(options, files.size(), counts);
  return counts.contains(kFails.name) ? tools::kExitFailure : 0;
}

std::vector<std::string> search(const std::string& path, const tools::StopSignals& signals) {
  if (std::error_code ignored; !std::filesystem::is_directory(path, ignored)) return {};
  tools::ProgressLine progress;
  return find_video_files(path, [&](size_t found) {
    progress.show(-1, std::to_string(found) + " videos found");
    return !signals.arrived();
  });
}

}  // namespace

int probe(const ProbeOptions& options) {
  const tools::StopSignals signals;
  // A folder with no video file in it may be one video, made of pictures.
  const std::vector<std::string> files = search(options.path, signals);
  if (signals.arrived()) return tools::kExitInterrupted;
  if (!files.empty()) return probe_folder(options, files, signals);

  const Json report = VideoReporter(options, signals).report(options.path);
  if (report.is_null()) return tools::kExitInterrupted;
  (options.json ? print_json : print_text)(report);
  return has_bad_frames(report) ? tools::kExitFailure : 0;
}

}  // namespace cudaipc::command
