#pragma once

#include "calls.hpp"

namespace cudaipc::python {

void bind_discovery(nb::module_& module);

}  // namespace cudaipc::python
