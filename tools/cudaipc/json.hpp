#pragma once

#include <cstdio>
#include <nlohmann/json.hpp>

namespace cudaipc::command {

using Json = nlohmann::ordered_json;

// One line of pure ASCII, whatever bytes a peer has put in the strings.
inline void print_json(const Json& value) {
  std::puts(value.dump(-1, ' ', true, Json::error_handler_t::replace).c_str());
}

}  // namespace cudaipc::command
