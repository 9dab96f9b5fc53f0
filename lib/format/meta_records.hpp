#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/export.hpp"

// A frame's metas: records back to back, framed as gst_meta_serialize() frames them.
namespace cudaipc {

struct CUDAIPC_EXPORT MetaRecord {
  std::string_view name;  // NUL-terminated within the record.
  uint8_t version = 0;
  std::span<const std::byte> payload;
  std::span<const std::byte> whole;  // The record with its framing.

  // The payload as a structure's text ("name, key=(type)value;"), if that is what it is: so it is
  // for custom metas, and for those that GStreamer cannot serialise itself.
  [[nodiscard]] std::optional<std::string_view> structure_text() const;
};

// Views into `metas`. Throws Errc::Protocol if the framing is broken.
CUDAIPC_EXPORT std::vector<MetaRecord> split_metas(std::span<const std::byte> metas);

// Adds a record whose payload is a structure's text.
CUDAIPC_EXPORT void append_structure_meta(std::vector<std::byte>& metas, std::string_view name,
                                          std::string_view structure_text);

}  // namespace cudaipc
