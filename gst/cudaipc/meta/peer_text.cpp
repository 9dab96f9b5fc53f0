#include "cudaipc/meta/peer_text.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "cudaipc/meta/from_tree.hpp"

namespace cudaipc::gst {

Ref<GstStructure> parse_structure(std::string_view text) {
  try {
    return structure_from_text(text);
  } catch (const Error& error) {
    CUDAIPC_LOG(Meta, Debug, std::string("Refused a peer's structure. ") + error.what());
    return nullptr;
  }
}

Ref<GstCaps> parse_caps(std::string_view text) {
  try {
    return caps_from_text(text);
  } catch (const Error& error) {
    CUDAIPC_LOG(Meta, Debug, std::string("Refused a peer's caps. ") + error.what());
    return nullptr;
  }
}

}  // namespace cudaipc::gst
