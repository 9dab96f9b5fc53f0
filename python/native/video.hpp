#pragma once

#include "calls.hpp"

namespace cudaipc::python {

void bind_video(nb::module_& module);

}  // namespace cudaipc::python
