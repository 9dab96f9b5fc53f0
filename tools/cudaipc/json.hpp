#pragma once

#include <cstdio>
#include <nlohmann/json.hpp>

#include "wire/stream.hpp"

namespace cudaipc::command {

using Json = nlohmann::ordered_json;

// In seconds, or null.
inline Json frame_age_of(const PublisherStats& stats) {
  return stats.activity ? Json(static_cast<double>(stats.activity->frame_age) / 1e9) : Json();
}

// One line of pure ASCII, whatever bytes a peer has put in the strings.
inline void print_json(const Json& value) {
  std::puts(value.dump(-1, ' ', true, Json::error_handler_t::replace).c_str());
}

}  // namespace cudaipc::command
