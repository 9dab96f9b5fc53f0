#pragma once

#include <gst/gst.h>

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.hpp"

// A buffer's metas to and from the records of format/meta_records.hpp.
namespace cudaipc::gst {

// What could not cross of one buffer's metas. It is a local value.
struct SkippedMetas {
  unsigned count = 0;
  // Why, for the results of an analysis. The key is the meta's name, which is a constant.
  std::map<std::string_view, std::string> warnings;
};

// Appends the metas of `buffer` to `out`. Those that only describe the buffer's memory, such as
// GstVideoMeta, are neither written nor counted as skipped.
SkippedMetas write_metas(GstBuffer* buffer, Bytes& out);

// Adds a peer's metas to the writable `buffer`, and returns how many could not be restored.
unsigned read_metas(std::span<const std::byte> metas, GstBuffer* buffer);

}  // namespace cudaipc::gst
