#include "cudaipc/content_id.hpp"

#include <glib.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <memory>
#include <stdexcept>
#include <vector>

#include "common/terminal.hpp"

namespace cudaipc::command {
namespace {

// Pickles hold the id, so a change to these numbers would make readers refuse the same video.
constexpr uint64_t kBlocks = 256;
constexpr uint64_t kBlockBytes = 64 << 10;

}  // namespace

std::string content_id(const ServeOptions& options) {
  const uint64_t size = std::filesystem::file_size(options.path);
  std::vector<char> block(std::min(kBlockBytes, size));
  const uint64_t blocks = std::min(kBlocks, (size + kBlockBytes - 1) / kBlockBytes);
  const std::unique_ptr<GChecksum, decltype(&g_checksum_free)> checksum(
      g_checksum_new(G_CHECKSUM_SHA256), g_checksum_free);
  std::ifstream file(options.path, std::ios::binary);
  // The blocks are evenly spaced from the first byte to the last, and so cover a small file.
  for (uint64_t i = 0; i < blocks; ++i) {
    const uint64_t offset = (size - block.size()) * i / std::max<uint64_t>(blocks - 1, 1);
    if (!file.seekg(static_cast<std::streamoff>(offset)).read(block.data(), std::ssize(block))) {
      throw std::runtime_error("Could not read " + tools::in_quotes(options.path) +
                               ". Check that nothing is changing it.");
    }
    g_checksum_update(checksum.get(), reinterpret_cast<const guchar*>(block.data()),
                      std::ssize(block));
  }
  return options.format + ":" + std::to_string(size) + ":" + g_checksum_get_string(checksum.get());
}

}  // namespace cudaipc::command
