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

void add_address(CLI::App& command, auto& address) {
  command.add_option("ADDRESS", address, "The socket: a path, @name, or a cudaipc:// URI")
      ->required();
}

CLI::Option* add_seconds(CLI::App& command, const char* name, double& seconds,
                         const char* description) {
  // CLI::Range would let "nan" through.
  const auto in_range = [](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= 0.01 && value <= kDaySeconds ? "" : "must be from 0.01 to 86400 seconds";
  };
  return command.add_option(name, seconds, description)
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

void add_sharing(CLI::App& command, std::string& ipc_mode, unsigned& perms) {
  command.add_option("--ipc-mode", ipc_mode, "How the memory is shared")
      ->check(CLI::IsMember({"auto", "mmap", "legacy", "host"}))
      ->capture_default_str();
  const auto read_mode = [&perms](const std::string& text) {
    if (text.empty() || text.size() > 4 ||
        text.find_first_not_of("01234567") != std::string::npos ||
        (perms = std::stoul(text, nullptr, 8)) > 0777) {
      throw CLI::ValidationError("--perms", "must be an octal mode, such as 660");
    }
  };
  command.add_option_function<std::string>("--perms", read_mode, "Who may connect; by default 600")
      ->type_name("MODE");
}

CLI::App* add_doctor(CLI::App& app, DoctorOptions& options) {
  CLI::App* command = app.add_subcommand("doctor", "Check that frames can be shared here");
  command->add_flag("--json", options.json, "Print one JSON object");
  return command;
}

CLI::App* add_stat(CLI::App& app, StatOptions& options) {
  CLI::App* command = app.add_subcommand("stat", "Show a producer and its consumers");
  add_address(*command, options.addresses);
  command->add_flag("--watch", options.watch, "Keep reporting until interrupted");
  command->add_flag("--json", options.json, "Print one JSON object a line");
  add_seconds(*command, "--interval", options.interval_s, "The time that rates are measured over");
  command
      ->add_flag("--prometheus", options.prometheus, "Print the metrics of one or more addresses")
      ->excludes("--watch", "--json", "--interval");
  command->callback([&options] {
    if (options.addresses.size() > 1 && !options.prometheus) {
      throw CLI::ValidationError("ADDRESS", "give one, or several with --prometheus");
    }
  });
  return command;
}

CLI::App* add_list(CLI::App& app, ListOptions& options) {
  CLI::App* command = app.add_subcommand("list", "Show the streams in some folders");
  command->add_option("FOLDER", options.folders, "By default those in CUDAIPC_FOLDERS, or /tmp");
  command->add_flag("--watch", options.watch, "Keep reporting streams that come, change and go");
  command->add_flag("--json", options.json, "Print one JSON object a line");
  add_seconds(*command, "--timeout", options.timeout_s, "A producer that takes longer is frozen");
  return command;
}

CLI::App* add_cat(CLI::App& app, CatOptions& options) {
  CLI::App* command = app.add_subcommand("cat", "Write a stream to standard output, as Y4M");
  add_address(*command, options.address);
  add_seconds(*command, "--last", options.last_s, "Write the end of its history instead, and exit")
      ->default_str("");
  command->add_option("--delivery", options.delivery, "Whether the producer waits for this reader")
      ->check(CLI::IsMember({"latest", "lossless"}))
      ->capture_default_str()
      ->excludes("--last");
  add_seconds(*command, "--timeout", options.timeout_s, "How long to wait for the producer");
  return command;
}

// It becomes part of the caps, and so may hold none of their syntax.
std::string check_colorimetry(const std::string& text) {
  const auto is_plain = [](unsigned char each) {
    return std::isalnum(each) != 0 || each == ':' || each == '-';
  };
  constexpr size_t kLongest = 32;
  const bool is_known = text.size() <= kLongest && std::ranges::all_of(text, is_plain) &&
                        VideoFormat::make("I420", 2, 2, "colorimetry=" + text).colorimetry();
  return is_known ? "" : "must be as GStreamer writes it, such as bt709 or 2:4:5:1";
}

CLI::App* add_feed(CLI::App& app, FeedOptions& options) {
  CLI::App* command = app.add_subcommand("feed", "Publish the Y4M on standard input");
  add_address(*command, options.address);
  command->add_flag_callback(
      "--no-sync", [&options] { options.sync = false; },
      "Publish each frame as it comes, and not at the header's rate");
  add_number(*command, "--history", options.history, 0, "Keep so many frames for reading by index");
  add_number(*command, "--wait-for-clients", options.clients, 0,
             "Hold the first frame until so many consumers have joined");
  command->add_option("--colorimetry", options.colorimetry, "Such as bt709, which Y4M cannot state")
      ->check(check_colorimetry);
  add_sharing(*command, options.ipc_mode, options.perms);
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
  add_sharing(*command, options.ipc_mode, options.perms);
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
  CLI::App* command =
      app.add_subcommand("probe", "Show what a video holds, or find a folder's bad and slow ones");
  command->add_option("PATH", options.path, "The video, or a folder of videos")->required();
  add_number(*command, "--track", options.track, 0,
             "The stream's index in the file; by default the main video");
  command->add_flag("--decoder", options.decoder, "Start CUDA, and say what would decode it");
  command->add_flag("--every-frame", options.every_frame, "Decode all frames, to find damage");
  add_number<uint64_t>(*command, "--max-gop", options.max_gop, 1,
                       "In a folder, report GOPs of more frames than this; by default 120");
  command->add_flag("--json", options.json, "Print one JSON object for each video");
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
  ListOptions list_options;
  CatOptions cat_options;
  FeedOptions feed_options;
  SnapshotOptions snapshot_options;
  ServeOptions serve_options;
  ProbeOptions probe_options;
  const CLI::App* doctor_command = add_doctor(app, doctor_options);
  const CLI::App* stat_command = add_stat(app, stat_options);
  const CLI::App* list_command = add_list(app, list_options);
  const CLI::App* cat_command = add_cat(app, cat_options);
  const CLI::App* feed_command = add_feed(app, feed_options);
  const CLI::App* snapshot_command = add_snapshot(app, snapshot_options);
  const CLI::App* serve_command = add_serve(app, serve_options);
  const CLI::App* probe_command = add_probe(app, probe_options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    // CLI11 begins some of its messages with the program's name.
    const std::string text = printable(error.what());
    std::fprintf(stderr, "%s%s\nRun it with --help for the usage.\n",
                 text.starts_with("cudaipc: ") ? "" : "cudaipc: ", text.c_str());
    return tools::kExitUsage;
  }

  if (doctor_command->parsed()) return doctor(doctor_options);
  if (stat_command->parsed()) return stat(stat_options);
  if (list_command->parsed()) return list(list_options);
  if (cat_command->parsed()) return cat(cat_options);
  if (feed_command->parsed()) return feed(feed_options);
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
