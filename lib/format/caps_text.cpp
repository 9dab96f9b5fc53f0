#include "format/caps_text.hpp"

#include "base/error.hpp"
#include "base/limits.hpp"
#include "format/structure_text.hpp"

namespace cudaipc {

std::string plain_caps(std::string_view caps) {
  if (caps.size() > limits::kCapsBytes || !is_safe_to_parse(caps)) {
    throw Error(Errc::InvalidArgument, "The caps are past the limit of " +
                                           byte_count_text(limits::kCapsBytes) +
                                           " or nest too deeply. Remove the large fields.");
  }
  const std::string_view media_type = media_type_in(caps);
  std::string_view fields = caps.substr(media_type.size());
  if (fields.starts_with('(')) fields.remove_prefix(fields.find(')') + 1);
  if (!fields.empty() && !fields.starts_with(',')) {
    throw Error(Errc::InvalidArgument, "The caps are malformed: " + printable(caps));
  }
  return std::string(media_type) + std::string(fields);
}

}  // namespace cudaipc
