#pragma once

#include <gst/gst.h>

#include <optional>
#include <string>

#include "format/meta_value.hpp"

// GStreamer's values as the library's trees. Only plain data may go to a peer, and from_tree.hpp
// makes the same values of it again.
namespace cudaipc::gst {

// Throws Errc::InvalidArgument, for something that cannot go to a peer. `what` is its description.
[[noreturn]] void throw_cannot_cross(const std::string& what);

// The tree points into `structure` as well as into `arena`. `depth` is that of the value which
// holds the structure, if one does. Throws Errc::InvalidArgument.
MetaValue to_tree(const GstStructure* structure, MetaArena& arena, unsigned depth = 0);

// A copy of the buffer's bytes. Throws Errc::InvalidArgument if they could never fit a frame's
// metas.
MetaValue to_tree(GstBuffer* buffer, MetaArena& arena);

// A quark's text, or Null for 0. Throws Errc::InvalidArgument unless it is UTF-8.
MetaValue quark_to_tree(GQuark quark);

// Whether `value` is plain data that survives the trip.
bool can_cross(const GValue* value);

// Nothing if a field cannot cross.
std::optional<std::string> write_structure(const GstStructure* structure);

}  // namespace cudaipc::gst
