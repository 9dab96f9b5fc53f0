// Results of an analysis, whose content follows from the frame's number.
#pragma once

#include <gst/gst.h>

#include <cstddef>
#include <cstdint>

namespace cudaipc::kit {

// A detection, its classification and its track, and a second detection that is part of the first.
// With `foreign_entry`, an entry of a kind that only this process knows comes second.
void add_analytics(GstBuffer* buffer, uint32_t number, bool foreign_entry);
// A 2x3 tensor of floats, and one of `bytes` bytes. Does nothing before GStreamer 1.26.
void add_tensors(GstBuffer* buffer, uint32_t number, size_t bytes);

// Null for any other meta than those two.
GstStructure* describe_analytics(GstMeta* meta);

}  // namespace cudaipc::kit
