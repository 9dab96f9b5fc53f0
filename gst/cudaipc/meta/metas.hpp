#pragma once

#include <gst/gst.h>

#include <cstddef>
#include <span>

#include "base/bytes.hpp"

// A buffer's metas to and from the records of format/meta_records.hpp.
namespace cudaipc::gst {

// Appends the metas of `buffer` to `out`, and returns how many could not cross. Those that only
// describe the buffer's memory, such as GstVideoMeta, are neither written nor counted.
unsigned write_metas(GstBuffer* buffer, Bytes& out);

// Adds a peer's metas to the writable `buffer`, and returns how many could not be restored.
unsigned read_metas(std::span<const std::byte> metas, GstBuffer* buffer);

}  // namespace cudaipc::gst
