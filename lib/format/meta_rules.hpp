#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/export.hpp"
#include "format/meta_value.hpp"

// Which trees and names GStreamer can hold. A publisher refuses the others, so that no source has
// to leave a meta out, and a source checks again, because it does not trust its peer.
namespace cudaipc {

// Of one structure. GStreamer scans the other fields whenever it adds one.
inline constexpr size_t kMaxStructureFields = 1024;
// Below limits::kTextNesting, because the text of a value puts its type in brackets too.
inline constexpr unsigned kMaxPublishedMetaDepth = 30;
// Of custom metas, for a publisher and for a source's process. A GType can never be unregistered.
inline constexpr size_t kMaxCustomMetaNames = 256;

// A publisher is stricter than a source, which lets pass whatever it can do without.
enum class MetaRole : uint8_t { Publisher, Source };

// The way to a value, for errors. Each lies on the stack of the call that checks that value.
struct MetaPath {
  const MetaPath* parent = nullptr;
  const char* key = nullptr;  // Null for an item, which has an index.
  size_t index = 0;
};

// Throws Errc::InvalidArgument, as "meta['Results']['scores'][2]: problem".
[[noreturn]] CUDAIPC_EXPORT void refuse_meta(const MetaPath& path, std::string_view problem);
[[noreturn]] void refuse_metas_as_too_large(const MetaPath& path);

// A name or a key as errors show it.
std::string quoted_name(std::string_view name);

// Throws Errc::InvalidArgument. A publisher's tree may be anything that a C program has put
// together; a source's must have come from one of the parsers.
CUDAIPC_EXPORT void check_structure(const MetaValue& structure, MetaRole role,
                                    const MetaPath& path);

// Whether GStreamer could register a type of this name.
CUDAIPC_EXPORT bool is_valid_meta_name(std::string_view name);

// Whether the name is, or may become, that of one of GLib's or GStreamer's own types. Those are
// registered on first use, so a name that is free now may still be one that a library will need.
CUDAIPC_EXPORT bool is_reserved_meta_name(std::string_view name);

}  // namespace cudaipc
