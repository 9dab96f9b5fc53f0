#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/export.hpp"

// Just enough of GStreamer's text form for structures and caps: "name, key=(type)value, ...".
namespace cudaipc {

// The value of a top-level field, without its type and quotes. Of two, the last counts.
CUDAIPC_EXPORT std::optional<std::string> structure_field(std::string_view text,
                                                          std::string_view key);

// False for text that holds a NUL or nests so deeply that a recursive parser could overflow.
CUDAIPC_EXPORT bool is_safe_to_parse(std::string_view text);

}  // namespace cudaipc
