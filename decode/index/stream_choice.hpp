#pragma once

#include <vector>

#include "io/demuxer.hpp"
#include "video/decoding.hpp"

// What a container says of its streams.
namespace cudaipc::decode {

// The streams that `track` may mean, the best first. Throws if there is none.
std::vector<int> candidate_streams(const Demuxer& demuxer, int track, const std::string& name);

// Sets the rotation and mirroring from the stream's display matrix.
void read_orientation(const AVStream& stream, TrackInfo& info);

// In seconds, or 0 if the container does not state it for this stream.
double stated_duration(const Demuxer& demuxer, const AVStream& stream);

}  // namespace cudaipc::decode
