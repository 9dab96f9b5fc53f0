#pragma once

#include <gst/gst.h>

#include <string_view>

#include "cudaipc/common/refs.hpp"
#include "format/meta_value.hpp"

// GStreamer's values from a peer's trees. Only types of plain data are ever made, and nothing here
// logs a critical. A tree must have passed check_structure(). All throw Errc::InvalidArgument.
namespace cudaipc::gst {

// Types whose text gst_value_deserialize() either reads or quietly refuses.
bool is_scalar(GType type);
bool is_date(GType type);

// `depth` is that of the value which holds the structure, if one does.
Ref<GstStructure> structure_from_tree(const MetaValue& structure, unsigned depth = 0);
void set_fields_from_tree(GstStructure* target, const MetaValue& structure, unsigned depth = 0);

// These parse and check the text first.
Ref<GstStructure> structure_from_text(std::string_view text, unsigned depth = 0);
Ref<GstCaps> caps_from_text(std::string_view text, unsigned depth = 0);

Ref<GstBuffer> buffer_from_bytes(std::span<const std::byte> bytes);

// The quark of a String, or 0 for null.
GQuark quark_from_tree(const MetaValue* text);

}  // namespace cudaipc::gst
