#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

#include "base/error.hpp"
#include "common/terminal.hpp"
#include "cuda/driver.hpp"
#include "cuda/gpu.hpp"
#include "cudaipc/commands.hpp"
#include "cudaipc/gstreamer_check.hpp"
#include "cudaipc/json.hpp"
#include "cudaipc/transport_check.hpp"

namespace cudaipc::command {
namespace {

using Verdict = TransportCheck::Verdict;

// One GPU as the report names it. It is a plain value.
struct GpuIdentity {
  std::string name;
  std::string uuid;
};

// All that the report says. It is a plain value.
struct Findings {
  std::string no_gpu;  // Why there is none, or "".
  std::string cuda_version;
  std::vector<GpuIdentity> gpus;
  std::optional<GstreamerCheck> gstreamer;
  std::vector<TransportCheck> modes;

  [[nodiscard]] bool a_gpu_mode_works() const {
    return std::ranges::any_of(modes, [](const TransportCheck& mode) {
      return mode.transport != Transport::Host && mode.verdict == Verdict::Works;
    });
  }

  [[nodiscard]] bool healthy() const {
    const bool host_works = modes.back().verdict == Verdict::Works;
    return (!gstreamer || !gstreamer->plugin_file.empty()) && host_works &&
           (gpus.empty() || a_gpu_mode_works()) &&
           std::ranges::count(modes, Verdict::Failed, &TransportCheck::verdict) == 0;
  }
};

void examine_driver(Findings& findings) {
  findings.no_gpu = why_no_gpu();
  if (!findings.no_gpu.empty()) return;
  const Driver& cuda = driver();
  int version = 0;
  int count = 0;
  check_cuda(cuda.cuDriverGetVersion(&version), "cuDriverGetVersion");
  check_cuda(cuda.cuDeviceGetCount(&count), "cuDeviceGetCount");
  findings.cuda_version =
      std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    std::array<char, 256> name{};
    check_cuda(cuda.cuDeviceGet(&device, ordinal), "cuDeviceGet");
    check_cuda(cuda.cuDeviceGetName(name.data(), name.size() - 1, device), "cuDeviceGetName");
    findings.gpus.push_back({.name = name.data(), .uuid = uuid_text(uuid_of(device))});
  }
}

Findings examine() {
  Findings findings;
  examine_driver(findings);
  findings.gstreamer = check_gstreamer();
  for (const Transport transport : {Transport::Mmap, Transport::Legacy}) {
    findings.modes.push_back(findings.gpus.empty() ? TransportCheck{.transport = transport,
                                                                    .verdict = Verdict::Unavailable,
                                                                    .reason = "There is no GPU."}
                                                   : check_transport(transport));
  }
  findings.modes.push_back(check_transport(Transport::Host));
  return findings;
}

const char* name_of(Verdict verdict) {
  if (verdict == Verdict::Works) return "works";
  return verdict == Verdict::Unavailable ? "unavailable" : "failed";
}

std::string remedy_for(const TransportCheck& mode, const Findings& findings) {
  if (mode.verdict == Verdict::Works) return "";
  if (mode.transport == Transport::Host) {
    return "Allow memfd_create and Unix sockets in this sandbox, and check the limits on memory "
           "and open files.";
  }
  if (findings.gpus.empty()) {
    return "To use one, install the NVIDIA driver and, in a container, pass the GPU in.";
  }
  const auto working = std::ranges::find(findings.modes, Verdict::Works, &TransportCheck::verdict);
  std::string remedy = "Update the NVIDIA driver";
  if (working != findings.modes.end()) {
    remedy += std::string(", or set ipc-mode=") + name_of(working->transport) + " on the sink";
  }
  return remedy + ".";
}

std::string gstreamer_remedy(const GstreamerCheck& check) {
  if (check.plugin_file.empty()) {
    return "Add the folder of libgstcudaipc.so to GST_PLUGIN_PATH; it installs "
           "into " CUDAIPC_PLUGIN_FOLDER ".";
  }
  if (check.name_owner == "cudaipc") return "";
  return "Set GST_TRACERS=cudaipc, or write cudaipcsink2 and cudaipcsrc2.";
}

std::string summary(const Findings& findings) {
  if (!findings.healthy()) return "Something is wrong: see the remedies above.";
  if (findings.gpus.empty()) return "There is no GPU, so only host mode works.";
  return "Frames can be shared on the GPU.";
}

Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json to_json(const Findings& findings) {
  Json report;
  report["ok"] = findings.healthy();
  report["driver"] = {{"cuda", or_null(findings.cuda_version)},
                      {"reason", or_null(findings.no_gpu)}};
  report["gpus"] = Json::array();
  for (const GpuIdentity& gpu : findings.gpus) {
    report["gpus"].push_back({{"name", gpu.name}, {"uuid", gpu.uuid}});
  }
  report["gstreamer"] = nullptr;
  if (const auto& check = findings.gstreamer) {
    report["gstreamer"] = {{"version", check->version},
                           {"plugin", or_null(check->plugin_file)},
                           {"names", or_null(check->name_owner)},
                           {"remedy", or_null(gstreamer_remedy(*check))}};
  }
  for (const TransportCheck& mode : findings.modes) {
    report["modes"][name_of(mode.transport)] = {{"status", name_of(mode.verdict)},
                                                {"reason", or_null(mode.reason)},
                                                {"remedy", or_null(remedy_for(mode, findings))}};
  }
  return report;
}

void print_row(const std::string& label, const std::string& text) {
  std::printf("%-10s %s\n", label.c_str(), printable(text).c_str());
}

void print_remedy(const std::string& remedy) {
  if (!remedy.empty()) print_row("", "remedy: " + remedy);
}

std::string describe_names(const std::string& owner) {
  const std::string names = "cudaipcsink and cudaipcsrc ";
  if (owner.empty()) return names + "do not exist";
  return names + (owner == "cudaipc" ? "are this plugin's" : "are the stock ones, from " + owner);
}

void print_text(const Findings& findings) {
  print_row("driver",
            findings.no_gpu.empty() ? "CUDA " + findings.cuda_version : "none: " + findings.no_gpu);
  for (size_t i = 0; i < findings.gpus.size(); ++i) {
    print_row("GPU " + std::to_string(i), findings.gpus[i].name + ", " + findings.gpus[i].uuid);
  }
  if (const auto& check = findings.gstreamer) {
    print_row("GStreamer", check->version);
    print_row("plugin", check->plugin_file.empty() ? "not found" : check->plugin_file);
    print_row("names", describe_names(check->name_owner));
    print_remedy(gstreamer_remedy(*check));
  } else {
    print_row("GStreamer", "not checked: this build has no plugin");
  }
  for (const TransportCheck& mode : findings.modes) {
    print_row(name_of(mode.transport),
              name_of(mode.verdict) + (mode.reason.empty() ? "" : ": " + mode.reason));
    print_remedy(remedy_for(mode, findings));
  }
  std::printf("\n%s\n", summary(findings).c_str());
}

}  // namespace

int doctor(const DoctorOptions& options) {
  const Findings findings = examine();
  if (options.json) {
    print_json(to_json(findings));
  } else {
    print_text(findings);
  }
  return findings.healthy() ? 0 : tools::kExitFailure;
}

}  // namespace cudaipc::command
