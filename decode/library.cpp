#include "digest.hpp"
#include "index/open_track.hpp"
#include "pool.hpp"

// The one symbol that this library exports. lib/video/decoding.cpp looks it up.
extern "C" CUDAIPC_EXPORT const cudaipc::DecodeLibrary cudaipc_decode_library{
    cudaipc::decode::open_track, cudaipc::decode::pool_for, cudaipc::decode::sha256};
