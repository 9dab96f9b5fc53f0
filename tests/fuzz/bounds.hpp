#pragma once

#include "format/video_format.hpp"
#include "targets.hpp"

namespace cudaipc::fuzz {

// Checks a layout that the library has accepted, in arithmetic that cannot wrap.
inline void require_within(const VideoFormat& format, const Layout& layout, uint64_t offset,
                           uint64_t size) {
  using Wide = __uint128_t;
  for (unsigned plane = 0; plane < format.pixels().plane_count; ++plane) {
    const Wide last_row = Wide{layout.stride.at(plane)} * (format.rows(plane) - 1);
    require(Wide{offset} + layout.offset.at(plane) + last_row + format.row_bytes(plane) <= size,
            "every row of a frame lies within its memory");
  }
}

}  // namespace cudaipc::fuzz
