#pragma once

#include <functional>
#include <string>
#include <vector>

namespace cudaipc::command {

// The files below `folder` that are named as videos are, in order and without hidden ones. Links
// are followed, but to each folder once. A folder that cannot be listed is itself in the result, so
// that opening it says why. `go_on` is told how many have been found, and can end the search.
std::vector<std::string> find_video_files(const std::string& folder,
                                          const std::function<bool(size_t)>& go_on);

}  // namespace cudaipc::command
