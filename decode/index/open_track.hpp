#pragma once

#include "video/decoding.hpp"

namespace cudaipc::decode {

// DecodeLibrary describes it. The result is a Track.
TrackRef open_track(const std::string& path, const std::string& name, const TrackOptions& options,
                    const std::atomic<bool>& cancelled);

}  // namespace cudaipc::decode
