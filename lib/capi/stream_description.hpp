#pragma once

#include "cudaipc.h"
#include "format/stream_format.hpp"

// A publisher's format, and its caller's tensors, from the C API's structs. All throw
// Errc::InvalidArgument.
namespace cudaipc::capi {

StreamFormat format_from(const cudaipc_publisher_options& given);

// The size of a frame that has these rows.
uint64_t bytes_of_rows(const StreamFormat& format, uint64_t rows);
// The size of a frame that holds this tensor.
uint64_t bytes_of_tensor(const StreamFormat& format, const cudaipc_tensor& given);

}  // namespace cudaipc::capi
