#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <optional>
#include <string_view>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/random_id.hpp"
#include "common/terminal.hpp"
#include "cudaipc/commands.hpp"
#include "cudaipc/host_frame.hpp"
#include "cudaipc/png.hpp"

namespace cudaipc::command {
namespace {

// The descriptor of this process that `path` leads to, as /dev/stdout does.
std::optional<int> own_descriptor(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  std::error_code unknown;
  for (int links = 0; links < kMostLinks && is_symlink(path, unknown); ++links) {
    if (std::filesystem::equivalent(path.parent_path(), "/proc/self/fd", unknown)) {
      return std::stoi(path.filename());
    }
    path = path.parent_path() / read_symlink(path, unknown);
  }
  return std::nullopt;
}

void write_all(const Fd& file, std::string_view bytes, const std::string& action) {
  while (!bytes.empty()) {
    const ssize_t count = write(file.get(), bytes.data(), bytes.size());
    if (count < 0) throw system_error(action, errno);
    bytes.remove_prefix(count);
  }
}

void write_through(const std::string& path, std::string_view bytes) {
  const std::string action = "write " + tools::in_quotes(path);
  // Opening a descriptor's file anew would lose its position, and what the shell's >> asked for.
  const auto own = own_descriptor(path);
  const Fd file(own ? fcntl(*own, F_DUPFD_CLOEXEC, 0)
                    : open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file) throw system_error(action, errno);
  write_all(file, bytes, action);
}

// A plain file is replaced in one step, so that nobody sees half of a picture. Links, pipes and
// devices such as /dev/stdout must stay what they are.
void save(const std::string& path, const std::string& bytes) {
  std::error_code unknown;
  const auto status = std::filesystem::symlink_status(path, unknown);
  if (exists(status) && !is_regular_file(status)) return write_through(path, bytes);
  const std::string action = "write " + tools::in_quotes(path);
  const std::filesystem::path temporary =
      std::filesystem::path(path).replace_filename(".cudaipc-" + std::to_string(random_id()));
  const Fd file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) throw system_error(action, errno);
  try {
    write_all(file, bytes, action);
    if (fsync(file.get()) != 0 || rename(temporary.c_str(), path.c_str()) != 0) {
      throw system_error(action, errno);
    }
  } catch (const Error&) {
    unlink(temporary.c_str());
    throw;
  }
}

}  // namespace

int snapshot(const SnapshotOptions& options) {
  const HostFrame frame =
      fetch_first_frame(options.address, static_cast<int64_t>(options.timeout_s * 1000));
  save(options.path, encode_png(frame));
  return 0;
}

}  // namespace cudaipc::command
