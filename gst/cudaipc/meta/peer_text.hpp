#pragma once

#include <gst/gst.h>

#include <string_view>

#include "cudaipc/common/refs.hpp"

// Structures and caps from the text that a peer sends.
//
// GStreamer's own parser trusts its input: it instantiates any type that the text names, raises
// criticals on a bad range or date, and recurses into escaped strings and base64, where no count of
// brackets can follow it. So the library parses a peer's text, and from_tree.hpp makes only plain
// data of it.
namespace cudaipc::gst {

// Null for text that is malformed or holds anything but plain data. Never logs a critical.
Ref<GstStructure> parse_structure(std::string_view text);
Ref<GstCaps> parse_caps(std::string_view text);

}  // namespace cudaipc::gst
