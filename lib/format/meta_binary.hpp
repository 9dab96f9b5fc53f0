#pragma once

#include <optional>
#include <span>

#include "base/export.hpp"
#include "format/meta_value.hpp"

// The binary form of a structure, which docs/contribute/protocol.md describes byte by byte.
namespace cudaipc {

// A structure's text, in either style, is at most this many times the size of its binary form.
inline constexpr size_t kMaxTextBytesPerBinaryByte = 32;

// Each name and key in the tree must be a word, and each number must fit its type.
CUDAIPC_EXPORT void append_binary_structure(Bytes& out, const MetaValue& structure);

// Nothing for malformed bytes. The tree points into `bytes` as well as into `arena`.
CUDAIPC_EXPORT std::optional<MetaValue> parse_binary_structure(std::span<const std::byte> bytes,
                                                               MetaArena& arena);

}  // namespace cudaipc
