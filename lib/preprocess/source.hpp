#pragma once

#include "base/export.hpp"
#include "format/video_format.hpp"
#include "memory/picture.hpp"
#include "preprocess/jobs.hpp"

namespace cudaipc {

// Says where a picture's samples lie and what they mean. Throws Errc::InvalidArgument for one that
// cannot be transformed.
CUDAIPC_EXPORT SourceJob describe_source(const VideoFormat& format, const Picture& picture);

}  // namespace cudaipc
