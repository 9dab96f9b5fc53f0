#pragma once

#include <memory>
#include <utility>

#include "cudaipc/common/refs.hpp"

namespace cudaipc::gst {

class SinkStream;

// A pool whose buffers the sink can lend without a copy, set up for `caps`, and its buffers' size.
std::pair<Ref<GstBufferPool>, guint> make_sink_pool(const std::shared_ptr<SinkStream>& stream,
                                                    GstCaps* caps);

}  // namespace cudaipc::gst
