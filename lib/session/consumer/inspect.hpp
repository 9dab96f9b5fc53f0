#pragma once

#include <string>

#include "base/export.hpp"
#include "base/time.hpp"
#include "wire/stream.hpp"

namespace cudaipc {

// Asks the producer at `address` for its figures. It takes no frames and is not a client.
// Text in the result comes from other processes: pass it through printable() for a terminal.
CUDAIPC_EXPORT PublisherStats inspect(const std::string& address, Deadline deadline);

}  // namespace cudaipc
