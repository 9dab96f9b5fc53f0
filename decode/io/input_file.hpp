#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace cudaipc::decode {

// A path, and what it named when it was first looked at. It is a plain value.
struct FileRef {
  // Throws unless there is a folder or a regular file. `name` is for messages, in quotes.
  static FileRef at(std::string path, std::string name);

  [[nodiscard]] bool matches(const struct stat& now) const;
  [[nodiscard]] bool is_current() const;
  [[nodiscard]] Error changed() const;

  std::string path;
  std::string name;
  bool is_folder = false;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified = 0;
};

// For a file or folder that could not be opened, with that errno.
Error open_error(const std::string& name, int number);

// Reads one version of a file, and throws Errc::StreamChanged rather than give bytes of another. It
// opens the file when it needs to. Its reader owns it, and uses it on one thread at a time.
class InputFile {
 public:
  explicit InputFile(FileRef file) : file_(std::move(file)) {}

  [[nodiscard]] const FileRef& file() const { return file_; }

  // Returns the count, which is less only at the end of the file.
  size_t read(uint64_t offset, std::span<uint8_t> to);
  std::string read(uint64_t offset, size_t count);
  void close() { fd_.close(); }

 private:
  FileRef file_;
  Fd fd_;
};

}  // namespace cudaipc::decode
