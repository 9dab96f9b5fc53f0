#pragma once

#include <gst/gst.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "cudaipc/common/refs.hpp"

// Structures and caps from the text that a peer sends.
//
// GStreamer's own parser trusts its input: it instantiates any type that the text names, raises
// criticals on a bad range or date, and recurses into escaped strings and base64, where no count of
// brackets can follow it. So a peer's text is parsed here, and only into types of plain data.
namespace cudaipc::gst {

// Null for text that is malformed or holds anything but plain data. Never logs a critical.
Ref<GstStructure> parse_structure(std::string_view text);
Ref<GstCaps> parse_caps(std::string_view text);

// A field of any integer type, if it lies between `min` and `max`. Peers that are not written with
// GStreamer cannot be expected to tell an int from a guint.
std::optional<int64_t> integer_field(const GstStructure* structure, const char* name, int64_t min,
                                     int64_t max);

}  // namespace cudaipc::gst
