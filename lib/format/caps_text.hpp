#pragma once

#include <string>
#include <string_view>

// What the caps of all kinds of stream have in common.
namespace cudaipc {

// Such as "video/x-raw".
inline std::string_view media_type_in(std::string_view caps) {
  return caps.substr(0, caps.find_first_of(",(;"));
}

// The caps without a memory feature. Throws Errc::InvalidArgument for text that is past a limit.
std::string plain_caps(std::string_view caps);

}  // namespace cudaipc
