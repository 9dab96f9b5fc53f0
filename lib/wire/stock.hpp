#pragma once

#include <string>

#include "format/video_format.hpp"
#include "wire/framing.hpp"

// The messages of GStreamer's own cudaipcsink and cudaipcsrc that have a payload.
namespace cudaipc::wire::stock {

// How stock names an allocation: by its handle, or by the sink's own number for its fd.
struct Allocation {
  bool mmap = false;
  LegacyHandle handle{};
  int32_t fd_number = 0;

  bool operator==(const Allocation&) const = default;
};

// HAVE_DATA and HAVE_MMAP_DATA.
struct Have {
  uint64_t clock_time = kNone;
  Layout layout;  // One stride for all planes.
  uint32_t mapped_size = 0;
  Allocation allocation;
  std::string caps;  // Empty = unchanged.
  Bytes metas;
};

// Without the byte that carries the fd.
Bytes encode(const Have& have);
Have decode_have(const Message& message);

// RELEASE_DATA and RELEASE_MMAP_DATA.
Bytes encode_release(const Allocation& allocation);
Allocation decode_release(const Message& message);

}  // namespace cudaipc::wire::stock
