#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "draw/box_jobs.hpp"

// The labels' font. It is built in, because a container seldom has one and a kernel needs bitmaps.
namespace cudaipc {

const Font& label_font();

// Writes the glyphs of as much UTF-8 text as fits, and returns how many. All but printable ASCII is
// a block.
size_t write_glyphs(std::string_view text, std::span<uint8_t> glyphs);

}  // namespace cudaipc
