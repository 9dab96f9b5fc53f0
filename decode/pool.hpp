#pragma once

#include "video/decoding.hpp"

namespace cudaipc::decode {

// DecodeLibrary describes it. The pool takes only tracks from open_track().
std::shared_ptr<DecoderPool> pool_for(const std::shared_ptr<Gpu>& gpu, bool stays_warm);

}  // namespace cudaipc::decode
