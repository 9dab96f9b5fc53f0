#pragma once

#include <atomic>

#include "track/track.hpp"

namespace cudaipc::decode {

// Fills in the track of a folder, whose JPEG and PNG pictures are its frames.
void index_folder(Track& track, const std::atomic<bool>& cancelled);

}  // namespace cudaipc::decode
