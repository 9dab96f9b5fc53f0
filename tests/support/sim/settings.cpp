#include "settings.hpp"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "call.hpp"

namespace cudaipc::sim {
namespace {

constexpr std::uint64_t kDefaultMemory = std::uint64_t{16} << 30;

std::uint64_t number(const std::string& text) {
  return std::strtoull(text.c_str(), nullptr, 10);
}

std::uint64_t number_variable(const char* name, std::uint64_t fallback) {
  const char* text = std::getenv(name);
  return text != nullptr && *text != '\0' ? number(text) : fallback;
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<int> read_visible_gpus() {
  const std::uint64_t count = number_variable("CUDAIPC_SIM_DEVICES", 1);
  std::vector<int> gpus;
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    for (std::uint64_t gpu = 0; gpu < count; ++gpu) gpus.push_back(static_cast<int>(gpu));
    return gpus;
  }
  // As in the real driver, the list ends at its first invalid entry.
  for (const std::string& entry : split(list, ',')) {
    if (entry.empty() || entry.find_first_not_of("0123456789") != std::string::npos) break;
    const int gpu = static_cast<int>(number(entry));
    if (number(entry) >= count || std::ranges::count(gpus, gpu) != 0) break;
    gpus.push_back(gpu);
  }
  return gpus;
}

std::vector<InjectedFailure> read_failures() {
  std::vector<InjectedFailure> failures;
  const char* list = std::getenv("CUDAIPC_SIM_FAIL");
  for (const std::string& entry : split(list != nullptr ? list : "", ',')) {
    const std::vector<std::string> fields = split(entry, ':');
    if (fields.empty()) continue;
    InjectedFailure& failure = failures.emplace_back();
    failure.function = fields[0].substr(0, fields[0].find("_v"));
    if (fields.size() > 1) failure.first_failing_call = number(fields[1]);
    if (fields.size() > 2) failure.code = static_cast<CUresult>(number(fields[2]));
    if (fields.size() > 3) failure.failures_left = number(fields[3]);
  }
  return failures;
}

}  // namespace

Settings::Settings()
    : visible_gpus(read_visible_gpus()),
      memory(number_variable("CUDAIPC_SIM_MEMORY", kDefaultMemory)),
      peer_access(number_variable("CUDAIPC_SIM_NO_PEER", 0) == 0),
      vmm(number_variable("CUDAIPC_SIM_NO_VMM", 0) == 0),
      legacy(number_variable("CUDAIPC_SIM_NO_LEGACY", 0) == 0),
      map_zeros(number_variable("CUDAIPC_SIM_MAP_ZEROS", 0) != 0),
      mig(number_variable("CUDAIPC_SIM_MIG", 0) != 0),
      taken(number_variable("CUDAIPC_SIM_TAKEN", 0) != 0),
      trace(number_variable("CUDAIPC_SIM_TRACE", 0) != 0),
      failures(read_failures()) {}

Settings& settings() {
  return immortal<Settings>();
}

}  // namespace cudaipc::sim
