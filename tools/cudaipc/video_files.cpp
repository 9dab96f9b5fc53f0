#include "cudaipc/video_files.hpp"

#include <strings.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

namespace cudaipc::command {
namespace {

namespace fs = std::filesystem;

// cudaipc.ray.read_clips() has the same list.
constexpr std::array kSuffixes{".264",  ".265",  ".3gp",  ".asf",  ".avi", ".dv",  ".flv", ".h264",
                               ".h265", ".hevc", ".ivf",  ".m2ts", ".m2v", ".m4v", ".mkv", ".mov",
                               ".mp4",  ".mpeg", ".mpg",  ".mts",  ".mxf", ".nut", ".obu", ".ogv",
                               ".ts",   ".vob",  ".webm", ".wmv",  ".y4m"};

bool is_named_as_video(const fs::path& path) {
  const fs::path suffix = path.extension();
  return std::ranges::any_of(
      kSuffixes, [&](const char* known) { return strcasecmp(suffix.c_str(), known) == 0; });
}

}  // namespace

std::vector<std::string> find_video_files(const std::string& folder,
                                          const std::function<bool(size_t)>& go_on) {
  std::vector<std::string> files;
  std::set<fs::path> seen;
  std::error_code failure;
  std::vector<fs::directory_entry> waiting;  // The next one is last.
  waiting.emplace_back(folder, failure);
  while (!waiting.empty() && go_on(files.size())) {
    const fs::directory_entry entry = std::move(waiting.back());
    waiting.pop_back();
    if (!entry.is_directory(failure)) {
      if (is_named_as_video(entry.path())) files.push_back(entry.path());
      continue;
    }
    if (!seen.insert(fs::canonical(entry.path(), failure)).second && !failure) continue;
    const auto first = static_cast<std::ptrdiff_t>(waiting.size());
    for (fs::directory_iterator each(entry.path(), failure), end; !failure && each != end;
         each.increment(failure)) {
      if (!each->path().filename().native().starts_with('.')) waiting.push_back(*each);
    }
    if (failure) files.push_back(entry.path());
    std::sort(waiting.begin() + first, waiting.end(), std::greater());
  }
  return files;
}

}  // namespace cudaipc::command
