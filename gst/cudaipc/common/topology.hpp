#pragma once

#include <gst/gst.h>

#include <vector>

#include "cudaipc/common/refs.hpp"

// Questions about the pipeline around an element. Any thread may ask them.
namespace cudaipc::gst {

// The outermost bin around `element`, or else the element itself.
Ref<GstObject> top_level_of(GstElement* element);

// Whether data flows from `suspect` to `element`. The search passes through ghost pads.
bool feeds(GstObject* suspect, GstElement* element);

// The elements of `type` at any depth of the pipeline that `element` is in.
std::vector<Ref<GstElement>> find_in_pipeline(GstElement* element, GType type);

}  // namespace cudaipc::gst
