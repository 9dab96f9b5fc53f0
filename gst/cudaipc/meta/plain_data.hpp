#pragma once

#include <gst/gst.h>

#include <optional>
#include <string>

// Which values may go to a peer, and their text. peer_text.hpp reads it back.
namespace cudaipc::gst {

inline constexpr unsigned kMaxFields = 1024;  // Of one structure: adding a field scans the others.

// Types whose text gst_value_deserialize() either reads or quietly refuses.
bool is_scalar(GType type);

// GStreamer raises a critical when it writes one as an item of an array or a list.
bool is_null_string(const GValue* value);

// Whether `value` is plain data that survives the trip.
bool can_cross(const GValue* value);

// Nothing if a field cannot cross.
std::optional<std::string> write_structure(const GstStructure* structure);

}  // namespace cudaipc::gst
