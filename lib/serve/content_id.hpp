#pragma once

#include <filesystem>
#include <string>

namespace cudaipc {

// The part of a content id that names a file, or a folder of pictures. It depends on their bytes,
// and not on the path or a date. Large ones are only sampled, so the time that it takes is bounded.
std::string fingerprint(const std::filesystem::path& path);

}  // namespace cudaipc
