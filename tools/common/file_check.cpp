#include "common/file_check.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <stdexcept>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "common/terminal.hpp"

namespace cudaipc::tools {
namespace {

struct File {
  int fd;
  uint64_t size;

  // Bytes past the end read as zeros.
  [[nodiscard]] std::string bytes(uint64_t offset, size_t count) const {
    std::string result(count, '\0');
    if (pread(fd, result.data(), count, static_cast<off_t>(offset)) < 0) {
      throw system_error("read the video", errno);
    }
    return result;
  }
};

uint64_t big_endian(const std::string& bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

uint64_t little_endian(std::string bytes) {
  std::ranges::reverse(bytes);
  return big_endian(bytes);
}

// MP4 and QuickTime files are a row of boxes, each of which starts with its size and type.
bool mp4_is_cut_off(const File& file) {
  for (uint64_t offset = 0; offset < file.size;) {
    uint64_t size = big_endian(file.bytes(offset, 4));
    if (size == 1) size = big_endian(file.bytes(offset + 8, 8));
    if (size < 8) return false;  // 0 means "to the end of the file".
    if (size > file.size - offset) {
      // Some cameras append data of their own, which is no box and no loss.
      const std::string type = file.bytes(offset + 4, 4);
      return type == "mdat" || type == "moov" || type == "moof" || type == "ftyp";
    }
    offset += size;
  }
  return false;
}

// Matroska and WebM files are a header and a segment, each a 4-byte id and then a size whose first
// set bit tells its own length.
bool matroska_is_cut_off(const File& file) {
  uint64_t offset = 0;
  for (int element = 0; element < 2; ++element) {
    if (offset + 4 >= file.size) return true;
    const int length = std::countl_zero(static_cast<uint8_t>(file.bytes(offset + 4, 1)[0])) + 1;
    if (length > 8) return false;
    const uint64_t all_ones = (uint64_t{1} << (7 * length)) - 1;
    const uint64_t size = big_endian(file.bytes(offset + 4, length)) & all_ones;
    if (size == all_ones) return false;  // A live recording does not know its size.
    offset += 4 + length + size;
  }
  return offset > file.size;
}

bool riff_is_cut_off(const File& file) {
  const uint64_t size = little_endian(file.bytes(4, 4));
  return size != UINT32_MAX && size + 8 > file.size;
}

bool is_mp4(const File& file) {
  return file.bytes(4, 4) == "ftyp";
}

bool is_matroska(const File& file) {
  return file.bytes(0, 4) == "\x1a\x45\xdf\xa3";
}

bool is_riff(const File& file) {
  return file.bytes(0, 4) == "RIFF";
}

bool is_cut_off(const File& file) {
  if (is_mp4(file)) return mp4_is_cut_off(file);
  if (is_matroska(file)) return matroska_is_cut_off(file);
  return is_riff(file) && riff_is_cut_off(file);
}

}  // namespace

void check_video_file(const std::string& path) {
  const std::string name = in_quotes(path);
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!fd || fstat(fd.get(), &status) != 0) {
    const int error = errno;
    throw system_error("open " + name, error);
  }
  if (!S_ISREG(status.st_mode)) throw std::runtime_error(name + " is not a regular file.");
  if (status.st_size == 0) throw std::runtime_error(name + " is empty.");
  if (is_cut_off({.fd = fd.get(), .size = static_cast<uint64_t>(status.st_size)})) {
    throw std::runtime_error(name + " is cut off: it is shorter than its own header says. " +
                             "Copy or download it again.");
  }
}

bool states_its_length(const std::string& path) {
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const File file{.fd = fd.get(), .size = 0};
  return fd && (is_mp4(file) || is_matroska(file) || is_riff(file));
}

}  // namespace cudaipc::tools
