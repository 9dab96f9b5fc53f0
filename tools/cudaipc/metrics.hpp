#pragma once

#include <string>
#include <vector>

#include "session/consumer/discovery.hpp"

namespace cudaipc::command {

// Prometheus's text format. A stream with no report has only cudaipc_up, which is 0.
std::string prometheus_text(const std::vector<FoundStream>& streams);

}  // namespace cudaipc::command
