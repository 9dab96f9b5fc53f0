#pragma once

#include "calls.hpp"

namespace cudaipc::python {

using Transform = Endpoint<cudaipc_transform>;

void bind_transform(nb::module_& module);
void bind_live_batcher(nb::module_& module);

}  // namespace cudaipc::python
