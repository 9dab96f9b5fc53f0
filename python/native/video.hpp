#pragma once

#include <string>
#include <tuple>

#include "arrays.hpp"
#include "calls.hpp"

namespace cudaipc::python {

// The fields of VideoOptions in cudaipc/_video_options.py.
using VideoOptions = std::tuple<std::string, int, int, bool, std::string, uint64_t>;

// The result points into `given`.
cudaipc_video_options video_options(const VideoOptions& given);

// Takes over a request that `source` has started.
template <typename Handle>
Batch wait_for_batch(const Endpoint<Handle>& source, cudaipc_batch_request* started) {
  const std::shared_ptr<cudaipc_batch_request> request(started, cudaipc_batch_request_close);
  auto owner = std::make_shared<BatchOwner>();
  source.wait(std::nullopt, [&](Handle*, int64_t timeout_ms) {
    return cudaipc_batch_request_get(request.get(), timeout_ms, &owner->handle);
  });
  return Batch(std::move(owner));
}

void bind_video(nb::module_& module);
void bind_server(nb::module_& module);

}  // namespace cudaipc::python
