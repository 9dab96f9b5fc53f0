// Metas whose content follows from the frame's number.
#pragma once

#include <gst/gst.h>

#include <cstddef>
#include <cstdint>

namespace cudaipc::kit {

void register_metas();

// One of each kind that must cross, and two regions of interest. The custom meta carries `filler`
// extra bytes.
void add_metas(GstBuffer* buffer, uint32_t number, size_t filler);
// A meta that nobody can serialise.
void add_opaque_meta(GstBuffer* buffer);

// Sets `array` to a GstValueArray with one structure for each meta of the kinds above, and of
// those in analytics.hpp.
void describe_metas(GstBuffer* buffer, GValue* array);

}  // namespace cudaipc::kit
