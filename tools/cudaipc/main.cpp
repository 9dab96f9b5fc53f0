// The cudaipc command: its arguments, and nothing else.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdio>
#include <limits>

#include "base/error.hpp"
#include "common/terminal.hpp"
#include "cudaipc/commands.hpp"
#include "cudaipc/size.hpp"
#include "cudaipc/transport_check.hpp"
#include "format/video_format.hpp"

namespace cudaipc::command {
namespace {

constexpr double kDaySeconds = 86400;

void add_address(CLI::App& command, std::string& address) {
  command.add_option("ADDRESS", address, "The socket: a path, or @name for an abstract one")
      ->required();
}

void add_seconds(CLI::App& command, const char* name, double& seconds, const char* description) {
  // CLI::Range would let "nan" through.
  const auto in_range = [](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= 0.01 && value <= kDaySeconds ? "" : "must be from 0.01 to 86400 seconds";
  };
  command.add_option(name, seconds, description)
      ->type_name("SECONDS")
      ->check(in_range)
      ->capture_default_str();
}

// CLI11 would take "010" for octal, and "-1" for a huge unsigned number.
template <typename Number>
void add_number(CLI::App& command, const char* name, Number& number, Number least,
                const char* description) {
  const auto read = [=, &number](const std::string& text) {
    const char* const last = std::to_address(text.end());
    const auto [end, problem] = std::from_chars(text.data(), last, number);
    if (problem != std::errc{} || end != last || number < least) {
      throw CLI::ValidationError(name, "must be a whole number from " + std::to_string(least) +
                                           " to " +
                                           std::to_string(std::numeric_limits<Number>::max()));
    }
  };
  command.add_option_function<std::string>(name, read, description)->type_name("N");
}

CLI::App* add_doctor(CLI::App& app, DoctorOptions& options) {
  CLI::App* command = app.add_subcommand("doctor", "Check that frames can be shared here");
  command->add_flag("--json", options.json, "Print one JSON object");
  return command;
}

CLI::App* add_stat(CLI::App& app, StatOptions& options) {
  CLI::App* command = app.add_subcommand("stat", "Show a producer and its consumers");
  add_address(*command, options.address);
  command->add_flag("--watch", options.watch, "Keep reporting until interrupted");
  command->add_flag("--json", options.json, "Print one JSON object a line");
  add_seconds(*command, "--interval", options.interval_s, "The time that rates are measured over");
  return command;
}

// Other programs would go by the name, and fail to read the file.
std::string check_picture_name(const std::string& path) {
  std::string name = path;
  std::ranges::transform(name, name.begin(), [](unsigned char each) { return std::tolower(each); });
  for (const char* ending : {".avif", ".bmp", ".exr", ".gif", ".heic", ".jpeg", ".jpg", ".jxl",
                             ".pgm", ".ppm", ".tga", ".tif", ".tiff", ".webp"}) {
    if (name.ends_with(ending)) return "only PNG is written, so end the name with .png";
  }
  return "";
}

CLI::App* add_snapshot(CLI::App& app, SnapshotOptions& options) {
  CLI::App* command = app.add_subcommand("snapshot", "Save a stream's current frame as a PNG");
  add_address(*command, options.address);
  command->add_option("FILE", options.path, "The PNG file to write")
      ->required()
      ->check(check_picture_name);
  add_seconds(*command, "--timeout", options.timeout_s, "How long to wait for a frame");
  return command;
}

CLI::App* add_serve(CLI::App& app, ServeOptions& options) {
  CLI::App* command =
      app.add_subcommand("serve", "Decode a video once, and serve its frames by index");
  command->add_option("FILE", options.path, "The video")->required();
  add_address(*command, options.address);
  std::vector<std::string> formats{"native"};
  for (const PixelFormat& format : pixel_formats()) formats.emplace_back(format.name);
  command
      ->add_option("--format", options.format, "The pixel format, by its GStreamer name, or native")
      ->check(CLI::IsMember(formats).description(""))
      ->capture_default_str();
  const auto read_size = [&options](const std::string& text) {
    options.memory_budget = parse_size(text).value_or(0);
    if (options.memory_budget == 0) {
      throw CLI::ValidationError("--memory-budget",
                                 "must be a size from 1 byte to 18E, such as 500M, 1.5G or 8GiB");
    }
  };
  command
      ->add_option_function<std::string>(
          "--memory-budget", read_size,
          "The most to hold, such as 8G; by default half of the memory")
      ->type_name("SIZE");
  command->add_option("--ipc-mode", options.ipc_mode, "How the memory is shared")
      ->check(CLI::IsMember({"auto", "mmap", "legacy", "host"}))
      ->capture_default_str();
  const auto read_mode = [&options](const std::string& text) {
    if (text.empty() || text.size() > 4 ||
        text.find_first_not_of("01234567") != std::string::npos ||
        (options.perms = std::stoul(text, nullptr, 8)) > 0777) {
      throw CLI::ValidationError("--perms", "must be an octal mode, such as 660");
    }
  };
  command->add_option_function<std::string>("--perms", read_mode, "Who may connect; by default 600")
      ->type_name("MODE");
  command->add_flag("--on-demand", options.on_demand,
                    "Decode frames when they are read, and cache them within the budget");
  command->add_flag("--upright", options.upright, "Apply the rotation that the file states");
  add_number(*command, "--track", options.track, 0,
             "The stream's index in the file; by default the first video");
  add_number<uint64_t>(*command, "--max-frames", options.max_frames, 1,
                       "Serve only so many frames from the start");
  return command;
}

CLI::App* add_probe(CLI::App& app, ProbeOptions& options) {
  CLI::App* command = app.add_subcommand("probe", "Show what a video file holds");
  command->add_option("FILE", options.path, "The video")->required();
  add_number(*command, "--track", options.track, 0,
             "The stream's index in the file; by default the main video");
  command->add_flag("--decoder", options.decoder, "Start CUDA, and say what would decode it");
  command->add_flag("--json", options.json, "Print one JSON object");
  return command;
}

int run(int argc, char** argv) {
  if (argc == 4 && argv[1] == std::string_view(kCheckProducer))
    return produce_check_picture(argv[2], argv[3]);
  if (argc == 3 && argv[1] == std::string_view(kCheckConsumer))
    return consume_check_picture(argv[2]);

  CLI::App app("Inspects and serves video frames shared between processes.", "cudaipc");
  app.set_version_flag("--version", "cudaipc " CUDAIPC_COMMAND_VERSION);
  app.require_subcommand(0, 1);
  DoctorOptions doctor_options;
  StatOptions stat_options;
  SnapshotOptions snapshot_options;
  ServeOptions serve_options;
  ProbeOptions probe_options;
  const CLI::App* doctor_command = add_doctor(app, doctor_options);
  const CLI::App* stat_command = add_stat(app, stat_options);
  const CLI::App* snapshot_command = add_snapshot(app, snapshot_options);
  const CLI::App* serve_command = add_serve(app, serve_options);
  const CLI::App* probe_command = add_probe(app, probe_options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::fprintf(stderr, "cudaipc: %s\nRun it with --help for the usage.\n",
                 printable(error.what()).c_str());
    return tools::kExitUsage;
  }

  if (doctor_command->parsed()) return doctor(doctor_options);
  if (stat_command->parsed()) return stat(stat_options);
  if (snapshot_command->parsed()) return snapshot(snapshot_options);
  if (serve_command->parsed()) return serve(serve_options);
  if (probe_command->parsed()) return probe(probe_options);
  std::fputs(app.help().c_str(), stderr);
  return tools::kExitUsage;
}

}  // namespace
}  // namespace cudaipc::command

int main(int argc, char** argv) {
  return cudaipc::tools::report_errors("cudaipc",
                                       [&] { return cudaipc::command::run(argc, argv); });
}
