#include "serve/content_id.hpp"

#include <algorithm>
#include <fstream>
#include <vector>

#include "base/error.hpp"
#include "video/decoding.hpp"

namespace cudaipc {
namespace {

namespace fs = std::filesystem;

// Pickles hold the id, so a change to these numbers would make readers refuse the same video.
constexpr uint64_t kBlocks = 256;
constexpr uint64_t kBlockBytes = 64 << 10;

// The `i`-th of `count` evenly spaced numbers from 0 to `last`.
uint64_t spaced(uint64_t i, uint64_t count, uint64_t last) {
  return last * i / std::max<uint64_t>(count - 1, 1);
}

// Appends up to `most_blocks` blocks from the first byte to the last, which cover a small file.
void append_samples(const fs::path& path, uint64_t size, uint64_t most_blocks, std::string& to) {
  std::vector<char> block(std::min(kBlockBytes, size));
  const uint64_t blocks = std::min(most_blocks, (size + kBlockBytes - 1) / kBlockBytes);
  std::ifstream file(path, std::ios::binary);
  for (uint64_t i = 0; i < blocks; ++i) {
    file.seekg(static_cast<std::streamoff>(spaced(i, blocks, size - block.size())));
    if (!file.read(block.data(), std::ssize(block))) {
      throw Error(Errc::System, "Could not read '" + printable(path.string()) +
                                    "'. Check that nothing is changing it.");
    }
    to.append(block.data(), block.size());
  }
}

// Appends every file's name and size, and a block of some. Returns their total size.
uint64_t append_folder(const fs::path& folder, std::string& to) {
  std::vector<std::pair<fs::path, uint64_t>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_regular_file()) files.emplace_back(entry.path(), entry.file_size());
  }
  std::ranges::sort(files);
  uint64_t total = 0;
  for (const auto& [path, size] : files) {
    to += path.filename().string() + "/" + std::to_string(size) + "/";
    total += size;
  }
  const uint64_t samples = std::min<uint64_t>(kBlocks, files.size());
  for (uint64_t i = 0; i < samples; ++i) {
    const auto& [path, size] = files[spaced(i, samples, files.size() - 1)];
    append_samples(path, size, 1, to);
  }
  return total;
}

}  // namespace

std::string fingerprint(const fs::path& path) {
  std::string samples;
  uint64_t size = 0;
  if (fs::is_directory(path)) {
    size = append_folder(path, samples);
  } else {
    size = fs::file_size(path);
    append_samples(path, size, kBlocks, samples);
  }
  return std::to_string(size) + ":" + decode_library().sha256(samples);
}

}  // namespace cudaipc
