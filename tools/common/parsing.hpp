#pragma once

#include <string>

#include "common/pipeline.hpp"

// Splits a file into its coded streams.
namespace cudaipc::tools {

// Adds a parsebin that reads the file, and returns it.
GstElement* add_parser(Pipeline& pipeline, const std::string& path);

// A new pad's caps, or what it may give if it has none yet.
Owned<GstCaps> caps_of(GstPad* pad);
// Such as "video/x-h264", or "" if the pad cannot tell.
std::string media_type(GstPad* pad);
bool is_video(const std::string& type);

}  // namespace cudaipc::tools
