#pragma once

#include <string>
#include <string_view>

namespace cudaipc::decode {

// As DecodeLibrary describes it.
std::string sha256(std::string_view bytes);

}  // namespace cudaipc::decode
