#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace cudaipc::command {

// The bytes in "500M", "1.5G" or "8GiB". Nothing if that is no size, under a byte, or too large.
std::optional<uint64_t> parse_size(std::string_view text);

}  // namespace cudaipc::command
