#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "base/bytes.hpp"
#include "cudaipc.h"
#include "format/meta_list.hpp"

namespace cudaipc::capi {

// A frame's metas in the form that cudaipc_frame_info has them, which is made only for a caller
// who asks. The frame owns it, and any thread may call it.
class MetaTexts {
 public:
  // Points `info` at the list, which points into `metas`. Only the first call does anything.
  void list_in(cudaipc_frame_info& info, const Bytes& metas) noexcept;

 private:
  std::once_flag listed_;
  std::optional<Bytes> converted_;
  std::vector<cudaipc_meta> list_;
};

// The records for the metas that a caller publishes. Throws Errc::InvalidArgument.
Bytes encode_metas(const cudaipc_publish_options& given, MetaEncoder& encoder);

}  // namespace cudaipc::capi
