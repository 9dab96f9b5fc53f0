#pragma once

#include <gst/gst.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "refs.hpp"

// Structures to and from the text that peers exchange.
//
// GStreamer's own parser trusts its input: it instantiates any type that the text names, raises
// criticals on a bad range or date, and recurses into escaped strings and base64, where no count of
// brackets can follow it. So a peer's text is parsed here, and only into types of plain data.
namespace cudaipc::gst {

inline constexpr unsigned kMaxFields = 1024;  // Of one structure: adding a field scans the others.

// Whether `value` is plain data that survives the trip.
bool can_cross(const GValue* value);

// Nothing if a field cannot cross.
std::optional<std::string> write_structure(const GstStructure* structure);

// Null for text that is malformed or holds anything but plain data. Never logs a critical.
Ref<GstStructure> parse_structure(std::string_view text);
Ref<GstCaps> parse_caps(std::string_view text);

// A field of any integer type, if it lies between `min` and `max`. Peers that are not written with
// GStreamer cannot be expected to tell an int from a guint.
std::optional<int64_t> integer_field(const GstStructure* structure, const char* name, int64_t min,
                                     int64_t max);

}  // namespace cudaipc::gst
