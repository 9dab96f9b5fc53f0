#include "cudaipc/gstreamer_check.hpp"

namespace cudaipc::command {

std::optional<GstreamerCheck> check_gstreamer() {
  return std::nullopt;
}

}  // namespace cudaipc::command
