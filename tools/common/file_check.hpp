#pragma once

#include <string>

namespace cudaipc::tools {

// Throws for a file that is missing, unreadable, empty, or shorter than its container says.
// Demuxers take most cut-off files for short ones, which would lose frames without a word.
void check_video_file(const std::string& path);

// Whether the file's duration is written in it, and not guessed from its size or timestamps.
bool states_its_length(const std::string& path);

}  // namespace cudaipc::tools
