#pragma once

#include "calls.hpp"

namespace cudaipc::python {

// Adds the functions by which cudaipc/_log.py receives the library's log.
void bind_log(nb::module_& module);

}  // namespace cudaipc::python
