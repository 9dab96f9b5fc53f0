#include "io/input_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace cudaipc::decode {
namespace {

int64_t modified_at(const struct stat& status) {
  // A time past the year 2262 wraps, which a comparison does not mind.
  return static_cast<int64_t>(static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 +
                              status.st_mtim.tv_nsec);
}

}  // namespace

Error open_error(const std::string& name, int number) {
  Error error = system_error("open " + name, number);
  if (number == ENOENT || number == ENOTDIR || number == ENAMETOOLONG) {
    return {Errc::NoSuchFile, error.what() + std::string(" Check the path.")};
  }
  if (number != EACCES && number != EPERM) return error;
  return {Errc::Permission, error.what() + std::string(" Let this user read it.")};
}

FileRef FileRef::at(std::string path, std::string name) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throw open_error(name, errno);
  if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
    throw Error(Errc::BadFile, name + " is not a regular file. Save the video into one first.");
  }
  return {std::move(path),
          std::move(name),
          S_ISDIR(status.st_mode),
          status.st_ino,
          static_cast<uint64_t>(status.st_size),
          modified_at(status)};
}

bool FileRef::matches(const struct stat& now) const {
  return now.st_ino == inode && static_cast<uint64_t>(now.st_size) == size &&
         modified_at(now) == modified;
}

bool FileRef::is_current() const {
  struct stat now{};
  return stat(path.c_str(), &now) == 0 && matches(now);
}

Error FileRef::changed() const {
  return {Errc::StreamChanged,
          name + " has been changed, replaced or removed since it was opened. Open it again."};
}

size_t InputFile::read(uint64_t offset, std::span<uint8_t> to) {
  if (!fd_) {
    // The path may name a FIFO by now, which must not block.
    fd_ = Fd(open(file_.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (!fd_) throw errno == ENOENT ? file_.changed() : open_error(file_.name, errno);
  }
  to = to.first(std::min<uint64_t>(to.size(), file_.size - std::min(offset, file_.size)));
  size_t count = 0;
  int failure = 0;
  while (count < to.size() && failure == 0) {
    const ssize_t more =
        pread(fd_.get(), &to[count], to.size() - count, static_cast<off_t>(offset + count));
    if (more < 0 && errno != EINTR) failure = errno;
    if (more == 0) break;
    if (more > 0) count += more;
  }
  // A write sets the time before it changes a byte, so the check comes after the read.
  struct stat now{};
  if (fstat(fd_.get(), &now) != 0 || !file_.matches(now)) {
    close();
    throw file_.changed();
  }
  if (failure != 0) throw system_error("read " + file_.name, failure);
  return count;
}

std::string InputFile::read(uint64_t offset, size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(read(offset, {reinterpret_cast<uint8_t*>(bytes.data()), count}));
  return bytes;
}

}  // namespace cudaipc::decode
