#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "index/scan.hpp"

namespace cudaipc::decode {

// Works out which packets give frames and in what order, as FFmpeg would when it decodes the file
// from the start. It decodes the stretches whose headers cannot tell. It fills in the track's
// frames and each packet's order and start, and returns the packet of each frame.
std::vector<uint32_t> list_frames(Track& track, const Scan& scan, bool is_cut_off,
                                  const std::atomic<bool>& cancelled);

}  // namespace cudaipc::decode
