#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace cudaipc::decode {

// Gives `count` bytes from `offset` on, or fewer at the end of the file.
using ReadBytes = std::function<std::string(uint64_t offset, size_t count)>;

// Whether an MP4, Matroska or AVI file is shorter than its header says. libavformat does not tell.
bool is_truncated(const ReadBytes& read, uint64_t file_size);

}  // namespace cudaipc::decode
