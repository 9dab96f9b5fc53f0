#pragma once

#include <gst/gst.h>

#include <optional>

namespace cudaipc::gst {

// Whether the playbin or uridecodebin around `source` takes CUDA memory, if it takes only one kind.
// Nothing if it takes both, or if there is no such bin. playbin's video output says which, and
// uridecodebin's `caps`.
//
// A caps query cannot tell: these bins link their output only after the first caps, accept any
// until then, and have no element that converts between the two kinds of memory.
std::optional<bool> autoplugger_needs_cuda(GstElement* source);

}  // namespace cudaipc::gst
