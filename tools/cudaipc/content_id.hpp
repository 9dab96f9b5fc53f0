#pragma once

#include <string>

#include "cudaipc/commands.hpp"

namespace cudaipc::command {

// Names the frames that serving with `options` gives. It depends on the file's bytes, and not on
// its name or date. A large file is only sampled, so the time that it takes is bounded.
std::string content_id(const ServeOptions& options);

}  // namespace cudaipc::command
